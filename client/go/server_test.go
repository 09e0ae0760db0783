package quantwire_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

type (
	encoding = quantwire.Encoding
	tensor   = quantwire.Tensor
)

var (
	// standard has the default flags. tight has limits so low that small tensors pass them all.
	standard, tight *server
	// address is the one that the examples call.
	address string

	lanes = []quantwire.Lane{quantwire.LaneStream, quantwire.LaneShared}
	// tenth is a target that needs no computed scale.
	tenth = encoding{DType: "int8", Scale: []float32{0.1}}
)

func TestMain(m *testing.M) {
	var err error
	if standard, err = newServer(); err != nil {
		log.Fatal(err)
	}
	defer standard.close()
	if tight, err = newServer("--max-parameters=512", "--max-group-span=4096", "--max-region-size=64KiB"); err != nil {
		log.Fatal(err)
	}
	defer tight.close()
	address = standard.unix
	m.Run()
}

// A server is a quantwire-server process, on a loopback port and a Unix socket.
type server struct {
	tcp, unix, http string

	folder  string
	flags   []string
	process *exec.Cmd
	logged  chan string
}

func newServer(flags ...string) (*server, error) {
	// A test's own folder can be longer than a socket's path may be.
	folder, err := os.MkdirTemp("", "qw-")
	if err != nil {
		return nil, err
	}
	// An address of its own, where no other process takes the port while the server restarts.
	tcp := fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(254), 1+rand.N(254), 1+rand.N(254))
	s := &server{tcp: tcp, unix: "unix:" + folder + "/a 100% odd?name", folder: folder, flags: flags}
	return s, s.start()
}

func startServer(t *testing.T, flags ...string) *server {
	s := must(newServer(flags...))(t)
	t.Cleanup(s.close)
	return s
}

// start runs the server, on the addresses that it had if it ran before.
func (s *server) start() error {
	program := filepath.Join(cmp.Or(os.Getenv("QUANTWIRE_BIN_DIR"), "../../build/bin"), "quantwire-server")
	flags := []string{"--exit-with-stdin", "--listen=" + s.tcp + "," + s.unix, "--http-listen=127.0.0.1:0"}
	process := exec.Command(program, append(flags, s.flags...)...)
	_, stdinErr := process.StdinPipe()
	stderr, stderrErr := process.StderrPipe()
	if err := errors.Join(stdinErr, stderrErr, process.Start()); err != nil {
		return err
	}
	s.process, s.logged = process, make(chan string, 1)
	lines := bufio.NewReader(stderr)
	for seen := ""; ; {
		line, err := lines.ReadString('\n')
		if seen += line; err != nil {
			return fmt.Errorf("the server did not start:\n%s", seen)
		}
		var event struct {
			Event, HTTP string
			Addresses   []string
		}
		if json.Unmarshal([]byte(line), &event) == nil && event.Event == "listening" {
			s.tcp, s.http = event.Addresses[0], event.HTTP
			go func() {
				rest, _ := io.ReadAll(lines)
				s.logged <- string(rest)
			}()
			return nil
		}
	}
}

// stop sends the signal and waits for the server to end.
func (s *server) stop(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Process.Signal(signal)
	logged := <-s.logged
	_ = s.process.Wait()
	s.process = nil
	if strings.Contains(logged, "Sanitizer") || strings.Contains(logged, "runtime error:") {
		log.Fatal(logged)
	}
}

func (s *server) restart(t *testing.T, signal syscall.Signal) {
	s.stop(signal)
	if err := s.start(); err != nil {
		t.Error(err)
	}
}

func (s *server) close() {
	s.stop(syscall.SIGKILL)
	os.RemoveAll(s.folder)
}

// metric returns the sum of the samples called name that have all the labels.
func (s *server) metric(t *testing.T, name string, labels ...string) (sum float64) {
	t.Helper()
	response := must(http.Get("http://" + s.http + "/metrics"))(t)
	defer response.Body.Close()
samples:
	for line := range strings.Lines(string(must(io.ReadAll(response.Body))(t))) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue samples
			}
		}
		sum += must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64))(t)
	}
	return sum
}

func connect(t *testing.T, address string, options quantwire.Options) *quantwire.Client {
	c := must(quantwire.NewClient(address, &options))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

// onEachLane runs test with a client of s that is held to one lane, and then to the other.
func onEachLane(t *testing.T, s *server, test func(*testing.T, *quantwire.Client)) {
	for _, lane := range lanes {
		t.Run(string(lane), func(t *testing.T) { test(t, connect(t, s.unix, quantwire.Options{Lane: lane})) })
	}
}

func newBuffer[T quantwire.Element](t *testing.T, c *quantwire.Client, n int) *quantwire.Buffer[T] {
	b := must(quantwire.NewBuffer[T](t.Context(), c, n))(t)
	t.Cleanup(func() { b.Close() })
	return b
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if data, ok := any(got).([]byte); ok && bytes.Equal(data, any(want).([]byte)) {
		return
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.400s\nwant %.400s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// refused checks that err is an Error with the code, whose message has the words.
func refused(t *testing.T, err error, code codes.Code, words ...string) {
	t.Helper()
	e, ok := errors.AsType[*quantwire.Error](err)
	if !ok || e.Code != code {
		t.Fatalf("got error %v, want %v", err, code)
	}
	for _, word := range words {
		if !strings.Contains(e.Message, word) {
			t.Fatalf("%q does not mention %q", e.Message, word)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// noise returns values that the target tenth clips now and then.
func noise(seed uint64, n int) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, n)
	for i := range values {
		values[i] = 26*random.Float32() - 13
	}
	return values
}

func streamOf(x *tensor, r io.Reader) quantwire.Stream {
	return quantwire.Stream{Shape: x.Shape, Encoding: x.Encoding, Reader: r}
}
