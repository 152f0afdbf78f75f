package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"slipway/internal/addons/manifest"
)

// NotYet is the reason why something is still awaited.
type NotYet string

func (n NotYet) Error() string { return string(n) }

// NotYetf formats a NotYet.
func NotYetf(format string, args ...any) error { return NotYet(fmt.Sprintf(format, args...)) }

// Failure is the end of a wait that did not succeed.
type Failure struct {
	Object manifest.Key
	Events []string // Set where the object may be gone by the time that the failure is reported.
	error
}

func (f *Failure) Unwrap() error { return f.error }

// Outlook says whether trying again can help.
type Outlook int

// A doubtful error is normal for the first seconds of a new role or API server, and lasts after that.
const (
	Lasting Outlook = iota
	Doubtful
	Passing
)

// Classify tells passing errors from lasting ones.
func Classify(err error) Outlook {
	var status apierrors.APIStatus
	var noKind *meta.NoKindMatchError
	switch {
	case errors.As(err, new(*Failure)):
		return Lasting
	case errors.As(err, new(NotYet)):
		return Passing
	case errors.As(err, &noKind) && manifest.IsBuiltIn(noKind.GroupKind.Group):
		return Doubtful
	case meta.IsNoMatchError(err):
		return Passing
	case errors.As(err, &status):
		return classifyStatus(status.Status())
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return Doubtful
	case errors.As(err, new(net.Error)), errors.Is(err, io.ErrUnexpectedEOF), utilnet.IsProbableEOF(err), utilnet.IsHTTP2ConnectionLost(err):
		return Passing
	}
	return Lasting
}

func classifyStatus(status metav1.Status) Outlook {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(status.Message, phrase) })
	}
	err := &apierrors.StatusError{ErrStatus: status}
	switch code := status.Code; {
	// A webhook chooses the code of its denial, and an unknown field comes back as 500.
	case IsDenied(err), says("failed to create typed patch object"), isFieldConflict(err), IsMissingNamespace(err):
		return Lasting
	case says("failed calling webhook", "conversion webhook for"), apierrors.HasStatusCause(err, "NamespaceTerminating"):
		return Passing
	case says("failed to convert new object"), code == http.StatusUnauthorized, code == http.StatusForbidden:
		return Doubtful
	case code == http.StatusNotFound, code == http.StatusConflict, code == http.StatusTooManyRequests:
		return Passing
	case code >= http.StatusInternalServerError && !says("request is too large", "larger than max"):
		return Passing
	}
	return Lasting
}

// IsDenied reports whether an admission webhook or policy has refused a request.
func IsDenied(err error) bool {
	text := fmt.Sprint(err)
	return strings.Contains(text, "denied the request") || strings.Contains(text, "denied request")
}

func isFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// IsMissingNamespace reports whether an object was refused since its namespace does not exist.
func IsMissingNamespace(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && errors.As(err, &status) &&
		status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}

// clash matches what the API server says of fields that exclude each other.
var clash = regexp.MustCompile(`Duplicate value|may not specify more than 1|may not be specified when`)

// WithRemedy adds what the user can do about a lasting error, where that is known.
func WithRemedy(err error) error {
	switch {
	case isFieldConflict(err):
		return fmt.Errorf("%w: leave those fields out, or set forceConflicts on the add-on to take them over", err)
	case strings.Contains(err.Error(), "cannot be imported into the current release"):
		return fmt.Errorf("%w: set chart.takeOwnership to make it the release's", err)
	case IsMissingNamespace(err):
		return fmt.Errorf("%w: make it the namespace of an add-on, or add a Namespace to pre", err)
	case apierrors.IsInvalid(err) && strings.Contains(err.Error(), "field is immutable"):
		return fmt.Errorf("%w: delete the object, or give it a new name", err)
	case apierrors.IsInvalid(err) && clash.MatchString(err.Error()):
		return fmt.Errorf("%w: if the other value is only in the cluster, make this change once with 'kubectl replace'", err)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Errorf("%w: use an administrator's kubeconfig", err)
	}
	return err
}
