//go:build !linux

package quantwire

import (
	"errors"
	"net"
	"os"
)

const canShareMemory = false

func receiveFile(*net.UnixConn, []byte) (*os.File, error) { return nil, errors.ErrUnsupported }

func mapShared(*os.File, int) ([]byte, error) { return nil, errors.ErrUnsupported }

func makePrivate(*os.File, []byte) error { return errors.ErrUnsupported }

func unmap([]byte) {}
