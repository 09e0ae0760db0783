package quantwire

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// An Error is a call that failed or was refused. Errors from the caller's own files, reader or
// writer are wrapped instead.
type Error struct {
	// Code is the gRPC code: InvalidArgument for a bad argument.
	Code codes.Code
	// Message names the field, the value and what is allowed.
	Message string
	// Limit names the server's limit that refused the call, if one did.
	Limit string
}

func (e *Error) Error() string { return fmt.Sprintf("quantwire: %s (%s)", e.Message, e.Code) }

// GRPCStatus lets [status.Code] read the error.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// Is matches [context.Canceled] and [context.DeadlineExceeded] by code.
func (e *Error) Is(target error) bool {
	return target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

func errorf(code codes.Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return errorf(codes.InvalidArgument, format, args...)
}

func nilError(argument string) error { return invalidf("%s is nil", argument) }

// statusError converts an error of gRPC's, given the call's trailer.
func statusError(err error, trailer metadata.MD) error {
	s := status.Convert(err)
	e := &Error{Code: s.Code(), Message: s.Message()}
	if limit := trailer.Get("quantwire-limit"); len(limit) > 0 {
		e.Limit = limit[0]
	}
	return e
}

// contextError converts the error of a context that is done.
func contextError(ctx context.Context) error {
	return statusError(status.FromContextError(ctx.Err()).Err(), nil)
}

// details returns the Error in err, or the zero Error.
func details(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return *e
	}
	return Error{}
}
