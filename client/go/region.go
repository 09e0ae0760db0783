package quantwire

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

const (
	tokenSize = 16
	// How long the server gets to finish its part, once a call has failed.
	patience = time.Second
)

// A region is memory shared with the server, as [pb.CreateRegionResponse] describes. It stays
// mapped while it has users, whatever becomes of the server.
type region struct {
	memory []byte
	file   *os.File
	conn   *net.UnixConn
	users  atomic.Int32

	token    atomic.Pointer[[]byte] // Nil while the server does not know the region.
	detached atomic.Bool
	fencing  sync.Mutex
	renewals chan struct{} // Gets a value for each new token, and is closed with the connection.
}

// newRegion returns a region with one user.
func (s *sharedMemory) newRegion(ctx context.Context, server *replica, size int) (*region, error) {
	// A ticket that is never redeemed holds its share of the server's cap until it expires, so the
	// exchange goes on for a while after the caller has left.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	type outcome struct {
		r   *region
		err error
	}
	made := make(chan outcome)
	go func() {
		defer cancel()
		r, err := s.createRegion(lingering, server, size)
		select {
		case made <- outcome{r, err}:
		case <-ctx.Done():
			if err == nil {
				r.release()
			}
		}
	}()
	select {
	case o := <-made:
		return o.r, o.err
	case <-ctx.Done():
		time.AfterFunc(patience, cancel)
		return nil, contextError(ctx)
	}
}

func (s *sharedMemory) createRegion(ctx context.Context, server *replica, size int) (*region, error) {
	var reply pb.CreateRegionResponse
	if err := server.invoke(ctx, pb.Quantizer_CreateRegion_FullMethodName, &pb.CreateRegionRequest{Size: int64(size)}, &reply); err != nil {
		return nil, err
	}
	r := &region{renewals: make(chan struct{}, 1)}
	if err := r.redeem(ctx, s.socket, reply.Ticket, size); err != nil {
		return nil, errorf(codes.Unavailable, "shared memory: %v", err)
	}
	r.users.Store(1)
	go r.watch()
	return r, nil
}

func (r *region) redeem(ctx context.Context, socket string, ticket []byte, size int) (err error) {
	// No ping watches this socket.
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	r.conn = conn.(*net.UnixConn)
	defer func() {
		if err != nil {
			r.file.Close()
			r.conn.Close()
			if ctx.Err() != nil {
				err = fmt.Errorf("%s did not answer", socket)
			}
		}
	}()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := conn.Write(ticket); err != nil {
		return err
	}
	token := make([]byte, tokenSize)
	if r.file, err = receiveFile(r.conn, token); err != nil {
		return err
	}
	if !stop() {
		return ctx.Err()
	}
	r.token.Store(&token)
	r.memory, err = mapShared(r.file, size)
	return err
}

// watch takes new tokens until the connection ends.
func (r *region) watch() {
	defer close(r.renewals)
	defer r.token.Store(nil)
	for {
		token := make([]byte, tokenSize)
		if _, err := io.ReadFull(r.conn, token); err != nil {
			return
		}
		r.token.Store(&token)
		select {
		case r.renewals <- struct{}{}:
		default:
		}
	}
}

// currentToken returns the name that the server knows the region by, or nil.
func (r *region) currentToken() *[]byte {
	if r.detached.Load() {
		return nil
	}
	return r.token.Load()
}

// fence returns once no call that was given token can write to the memory.
func (r *region) fence(token *[]byte) {
	r.fencing.Lock()
	defer r.fencing.Unlock()
	// Failing this, another call's fence has done the job, or the server has gone.
	if r.detached.Load() || !r.token.CompareAndSwap(token, nil) {
		return
	}
	// A write that fails also ends watch.
	_, _ = r.conn.Write([]byte{0})
	select {
	case <-r.renewals:
	case <-time.After(patience):
		// A server that is stuck may wake and write at any time: take the memory out of its reach,
		// or else keep waiting.
		r.detached.Store(true)
		if makePrivate(r.file, r.memory) != nil {
			<-r.renewals
		}
		r.conn.Close()
	}
}

// holds reports whether data, which is not empty, lies in the region.
func (r *region) holds(data []byte) bool {
	offset := address(data) - address(r.memory)
	return offset < uintptr(len(r.memory)) && uintptr(len(data)) <= uintptr(len(r.memory))-offset
}

func (r *region) release() {
	if r.users.Add(-1) == 0 {
		r.conn.Close()
		r.file.Close()
		unmap(r.memory)
	}
}
