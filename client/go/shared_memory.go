package quantwire

import (
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
)

// A call takes a ring for itself; this many wait between calls.
const maxIdleRings = 4

// sharedMemory keeps a client's regions.
type sharedMemory struct {
	socket string // Empty unless the address is one Unix socket.

	mu      sync.Mutex
	buffers []*region
	rings   []*region
	closed  bool
}

var (
	errNoUnixSocket = errorf(codes.FailedPrecondition, "the shared lane needs Linux, and an address that is one Unix socket")
	errLaneOff      = errorf(codes.FailedPrecondition, "the server has the shared lane turned off")
)

// check says why there is no shared lane, if so.
func (s *sharedMemory) check(capabilities *Capabilities) error {
	if !canShareMemory || s.socket == "" {
		return errNoUnixSocket
	}
	if capabilities.Limits.MaxRegionSize == 0 {
		return errLaneOff
	}
	return nil
}

func (s *sharedMemory) addBuffer(r *region) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = append(s.buffers, r)
}

func (s *sharedMemory) removeBuffer(r *region) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = slices.DeleteFunc(s.buffers, func(other *region) bool { return other == r })
}

// useBuffer returns the region of the Buffer that data lies in, with one more user, or nil.
func (s *sharedMemory) useBuffer(data []byte) *region {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.buffers {
		if len(data) > 0 && r.holds(data) {
			r.users.Add(1)
			return r
		}
	}
	return nil
}

// takeRing returns an idle ring that the server still knows, or nil.
func (s *sharedMemory) takeRing() *region {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.rings) > 0 {
		r := s.rings[len(s.rings)-1]
		s.rings = s.rings[:len(s.rings)-1]
		if r.currentToken() != nil {
			return r
		}
		r.release()
	}
	return nil
}

func (s *sharedMemory) putRing(r *region) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.rings) == maxIdleRings {
		r.release()
		return
	}
	s.rings = append(s.rings, r)
}

func (s *sharedMemory) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rings {
		r.release()
	}
	s.rings, s.closed = nil, true
}
