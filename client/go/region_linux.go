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

const hugePage = 2 << 20

// mapAligned maps file at a multiple of hugePage, without which it gets only small pages.
func mapAligned(file *os.File, size int) ([]byte, error) {
	pages := (size + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1)
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(pages+hugePage), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	room, skip := unsafe.Slice((*byte)(start), pages+hugePage), int(-uintptr(start)%hugePage)
	if _, err := unix.MmapPtr(int(file.Fd()), 0, unsafe.Add(start, skip), uintptr(size), readWrite, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		unmap(room)
		return nil, err
	}
	unmap(room[:skip])
	unmap(room[skip+pages:])
	return room[skip : skip+size : skip+size], nil
}

// mapShared maps a new file, on huge pages where the kernel has them to give.
func mapShared(file *os.File, size int) ([]byte, error) {
	memory, err := mapAligned(file, size)
	if err != nil {
		return nil, err
	}
	touchEvery := func(step int) {
		for i := 0; i < size; i += step {
			memory[i] = 0
		}
	}
	// Only a stretch that holds a page is collapsed. A refusal leaves ordinary pages.
	touchEvery(hugePage)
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
	// It fails only for an empty slice.
	_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory)))
}
