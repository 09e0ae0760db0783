package quantwire

import (
	"context"
	"time"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// Capabilities is what a server offers.
type Capabilities struct {
	// Version is the server's, such as "0.1.0".
	Version string
	// ISA is the instruction set in use: "scalar", "avx2", "avx512" or "neon".
	ISA string
	// Threads is how many threads the kernels run on.
	Threads int
	// Types has every element type, by name.
	Types map[string]TypeInfo
	// Profiles says what each profile covers, by name.
	Profiles map[string]string
	// Limits has the limits in force.
	Limits Limits
}

func (c *Capabilities) hasType(name string) bool { return c.Types[name] != TypeInfo{} }

// TypeInfo is the size of an element type: each UnitElements elements take UnitBytes bytes.
type TypeInfo struct {
	UnitElements, UnitBytes int
	// PaddedRows is whether each row along the last axis starts a new unit, as for "bit".
	PaddedRows bool
}

// Limits has a server's limits, which the client keeps to by itself. [pb.Limits] describes them.
type Limits struct {
	MaxMessageSize, MaxParameters, MaxGroupSpan, MaxRegionSize int64
}

// Capabilities asks the server what it offers.
func (c *Client) Capabilities(ctx context.Context) (capabilities *Capabilities, err error) {
	err = c.retry(ctx, nil, func(r *replica) (err error) {
		capabilities, err = r.askCapabilities(ctx)
		return err
	})
	return capabilities, err
}

func (r *replica) askCapabilities(ctx context.Context) (*Capabilities, error) {
	var reply pb.GetCapabilitiesResponse
	if err := r.invoke(ctx, pb.Quantizer_GetCapabilities_FullMethodName, &pb.GetCapabilitiesRequest{}, &reply); err != nil {
		return nil, err
	}
	limits := reply.GetLimits()
	capabilities := &Capabilities{
		Version:  reply.Version,
		ISA:      reply.Isa,
		Threads:  int(reply.Threads),
		Types:    map[string]TypeInfo{},
		Profiles: map[string]string{},
		Limits:   Limits{limits.GetMaxMessageSize(), limits.GetMaxParameters(), limits.GetMaxGroupSpan(), limits.GetMaxRegionSize()},
	}
	for _, t := range reply.Types {
		capabilities.Types[t.Name] = TypeInfo{int(t.UnitElements), int(t.UnitBytes), t.PaddedRows}
	}
	for _, p := range reply.Profiles {
		capabilities.Profiles[p.Name] = p.Covers
	}
	return capabilities, nil
}

// A server can restart with other flags between two calls, and nothing tells the client.
const capabilitiesLifetime = 10 * time.Second

type knownCapabilities struct {
	*Capabilities
	asked time.Time
}

// recentCapabilities returns capabilities that all calls share, and so must not change.
func (r *replica) recentCapabilities(ctx context.Context) (*Capabilities, error) {
	if known := r.known.Load(); known != nil && time.Since(known.asked) < capabilitiesLifetime {
		return known.Capabilities, nil
	}
	capabilities, err := r.askCapabilities(ctx)
	if err == nil {
		r.known.Store(&knownCapabilities{capabilities, time.Now()})
	}
	return capabilities, err
}
