package quantwire_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	quantwire "github.com/quantwire/quantwire/client/go"
)

type identity struct {
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

func writeFile(t *testing.T, path, text string) string {
	equal(t, "writing", os.WriteFile(path, []byte(text), 0o600), nil)
	return path
}

func newFile(t *testing.T, text string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "file"), text)
}

// issue returns a certificate from issuer, or a new authority if that is nil.
func issue(t *testing.T, issuer *identity, name string, lifetime time.Duration) *identity {
	id := &identity{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)}
	id.cert = &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              []string{name},
		IPAddresses:           []net.IP{{127, 0, 0, 1}},
		NotBefore:             time.Now().Add(-2 * time.Hour),
		NotAfter:              time.Now().Add(lifetime),
		IsCA:                  issuer == nil,
		BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = id
	}
	der := must(x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, &id.key.PublicKey, issuer.key))(t)
	id.certFile = newFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	id.keyFile = newFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.key))(t)})))
	return id
}

func TestOnlyTheRightCertificatesAndTokenGetThrough(t *testing.T) {
	ca, strangers := issue(t, nil, "ca", time.Hour), issue(t, nil, "strangers", time.Hour)
	host, user := issue(t, ca, "quantwire.test", time.Hour), issue(t, ca, "user", time.Hour)
	token := newFile(t, "open-sesame\n")
	s := startServer(t, "--tls-cert="+host.certFile, "--tls-key="+host.keyFile, "--tls-client-ca="+ca.certFile, "--token-file="+token)
	edited := func(path string) string {
		return newFile(t, "\ufeff"+strings.ReplaceAll(string(must(os.ReadFile(path))(t)), "\n", "\r\n"))
	}
	as := func(id *identity) func(*quantwire.Options) {
		return func(o *quantwire.Options) { o.TLSCert, o.TLSKey = id.certFile, id.keyFile }
	}
	values := noise(1, 1<<16)
	for name, test := range map[string]struct {
		address string
		change  func(*quantwire.Options)
		want    []codes.Code // None for success.
	}{
		"one address": {s.tcp, as(user), nil},
		"a list":      {s.tcp + "," + s.tcp, as(user), nil},
		"shared lane": {s.unix, func(o *quantwire.Options) { o.TLSServerName, o.Lane = "quantwire.test", quantwire.LaneShared }, nil},
		"files saved on Windows": {s.tcp, func(o *quantwire.Options) {
			o.TLSCA, o.TLSCert, o.TLSKey, o.TokenFile = edited(o.TLSCA), edited(o.TLSCert), edited(o.TLSKey), edited(token)
		}, nil},
		"no token":           {s.tcp, func(o *quantwire.Options) { o.TokenFile = "" }, []codes.Code{codes.Unauthenticated}},
		"wrong token":        {s.tcp, func(o *quantwire.Options) { o.TokenFile = newFile(t, "guess") }, []codes.Code{codes.Unauthenticated}},
		"no certificate":     {s.tcp, as(&identity{}), []codes.Code{codes.Unauthenticated}},
		"wrong certificate":  {s.tcp, as(issue(t, strangers, "user", time.Hour)), []codes.Code{codes.Unauthenticated, codes.Unavailable}},
		"stale certificate":  {s.tcp, as(issue(t, ca, "user", -time.Hour)), []codes.Code{codes.Unauthenticated, codes.Unavailable}},
		"plain text":         {s.tcp, func(o *quantwire.Options) { *o = quantwire.Options{Retries: new(0)} }, []codes.Code{codes.Unavailable}},
		"an unknown server":  {s.tcp, func(o *quantwire.Options) { o.TLSCA = strangers.certFile }, []codes.Code{codes.Unavailable}},
		"the system's roots": {s.tcp, func(o *quantwire.Options) { o.TLS, o.TLSCA = true, "" }, []codes.Code{codes.Unavailable}},
		"another name":       {s.tcp, func(o *quantwire.Options) { o.TLSServerName = "other.test" }, []codes.Code{codes.Unavailable}},
	} {
		t.Run(name, func(t *testing.T) {
			options := quantwire.Options{TLSCA: ca.certFile, TLSCert: user.certFile, TLSKey: user.keyFile, TokenFile: token, Retries: new(0)}
			test.change(&options)
			q, err := connect(t, test.address, options).Quantize(t.Context(), quantwire.FromSlice(values), tenth)
			if test.want == nil {
				equal(t, "codes", must(q, err)(t).Data, tenths(values))
			} else if !slices.Contains(test.want, status.Code(err)) {
				t.Fatalf("got error %v, want %v", err, test.want)
			}
		})
	}
}

func TestANewTokenIsUsedByTheNextCall(t *testing.T) {
	s, token := startServer(t, "--token-file="+newFile(t, "new")), newFile(t, "old")
	c := connect(t, s.unix, quantwire.Options{TokenFile: token})
	_, err := c.Capabilities(t.Context())
	refused(t, err, codes.Unauthenticated)
	writeFile(t, token, "new")
	must(c.Capabilities(t.Context()))(t)
}

func TestUnusableFilesAreNamedAtOnce(t *testing.T) {
	id, other := issue(t, nil, "a", time.Hour), issue(t, nil, "b", time.Hour)
	for mention, options := range map[string]quantwire.Options{
		"no PEM certificate": {TLSCA: id.keyFile},
		"the URL":            {TokenFile: "s3://bucket/token"},
		"together":           {TLSCert: id.certFile},
		"does not match":     {TLSCert: id.certFile, TLSKey: other.keyFile},
		"one line":           {TokenFile: newFile(t, "two\nlines")},
		"TokenFile":          {TokenFile: newFile(t, "\n")},
	} {
		_, err := quantwire.NewClient(standard.tcp, &options)
		refused(t, err, codes.InvalidArgument, mention)
	}
	_, err := quantwire.NewClient(standard.tcp, &quantwire.Options{TokenFile: t.TempDir() + "/none"})
	equal(t, "missing file", errors.Is(err, fs.ErrNotExist), true)
}
