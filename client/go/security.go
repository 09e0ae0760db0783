package quantwire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"regexp"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// security returns the dial options for TLS and the token. It reads each file once, so that a
// mistake shows here and not as a failed connection.
func (o *Options) security() ([]grpc.DialOption, error) {
	transport := insecure.NewCredentials()
	if o.TLS || o.TLSCA != "" || o.TLSCert != "" || o.TLSKey != "" || o.TLSServerName != "" {
		config, err := o.tlsConfig()
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(config)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithAuthority(o.TLSServerName)}
	if o.TokenFile != "" {
		file := tokenFile(o.TokenFile)
		if _, err := file.read(); err != nil {
			return nil, err
		}
		options = append(options, grpc.WithPerRPCCredentials(file))
	}
	return options, nil
}

func (o *Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if o.TLSCA != "" {
		authorities, err := readText("TLSCA", o.TLSCA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, invalidf("TLSCA %q holds no PEM certificate", o.TLSCA)
		}
	}
	if (o.TLSCert == "") != (o.TLSKey == "") {
		return nil, invalidf("TLSCert and TLSKey must be given together")
	}
	if certFile, keyFile := o.TLSCert, o.TLSKey; certFile != "" {
		if _, err := readKeyPair(certFile, keyFile); err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return readKeyPair(certFile, keyFile)
		}
	}
	return config, nil
}

func readKeyPair(certFile, keyFile string) (*tls.Certificate, error) {
	cert, err := readText("TLSCert", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readText("TLSKey", keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return nil, invalidf("TLSCert %q with TLSKey %q: %v", certFile, keyFile, err)
	}
	return &pair, nil
}

// One letter is a Windows drive.
var isURL = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`).MatchString

// readText returns a file without the byte-order mark and white space that editors add.
func readText(option, path string) (string, error) {
	if isURL(path) {
		return "", invalidf("%s is the URL %q, but must be a local path", option, path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("quantwire: %s: %w", option, err)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), nil
}

// A tokenFile is the path of a bearer token, as gRPC's credentials for each call.
type tokenFile string

func (f tokenFile) read() (string, error) {
	token, err := readText("TokenFile", string(f))
	if err != nil {
		return "", err
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", invalidf("TokenFile %q must hold one line of printable ASCII", string(f))
	}
	return token, nil
}

func (f tokenFile) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := f.read()
	if err != nil {
		// Not wrapped: gRPC makes a plain error UNAUTHENTICATED, but an INVALID_ARGUMENT one INTERNAL.
		return nil, fmt.Errorf("%v", err)
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

// RequireTransportSecurity is false because a token also guards a Unix socket, which has no TLS.
func (tokenFile) RequireTransportSecurity() bool { return false }
