package quantwire

import (
	"errors"
	"io"
	"net"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canShareMemory = true

// receiveFile fills message from conn, and returns the file that came with it.
func receiveFile(conn *net.UnixConn, message []byte) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(message, control)
	if err != nil {
		return nil, err
	}
	var fds []int
	if parts, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(parts) == 1 {
		fds, _ = unix.ParseUnixRights(&parts[0])
	}
	if len(fds) == 0 {
		return nil, errors.New("the server sent no region")
	}
	file := os.NewFile(uintptr(fds[0]), "quantwire region")
	_, err = io.ReadFull(conn, message[n:])
	return file, err
}

const readWrite = unix.PROT_READ | unix.PROT_WRITE

// mapShared maps a new file, on huge pages where the kernel has them to give.
func mapShared(file *os.File, size int) ([]byte, error) {
	memory, err := unix.Mmap(int(file.Fd()), 0, size, readWrite, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	touchEvery := func(step int) {
		for i := 0; i < size; i += step {
			memory[i] = 0
		}
	}
	// Only a stretch that holds a page is collapsed. A refusal leaves ordinary pages.
	touchEvery(2 << 20)
	_ = unix.Madvise(memory, unix.MADV_COLLAPSE)
	// A page is charged to the container that touches it first.
	touchEvery(os.Getpagesize())
	return memory, nil
}

// makePrivate turns a mapping of file into a copy at the same address. Populating a private,
// writable mapping copies every page, and loses no write that another goroutine makes meanwhile.
func makePrivate(file *os.File, memory []byte) error {
	_, err := unix.MmapPtr(int(file.Fd()), 0, unsafe.Pointer(&memory[0]), uintptr(len(memory)),
		readWrite, unix.MAP_PRIVATE|unix.MAP_FIXED|unix.MAP_POPULATE)
	return err
}

func unmap(memory []byte) {
	// It fails only for memory that Mmap did not return.
	_ = unix.Munmap(memory)
}
