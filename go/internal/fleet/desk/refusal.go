package desk

import (
	"errors"
	"fmt"
	"strings"

	"slipway/internal/fleet/member"
)

// RefusalError means that the fleet is not set up for what was asked. Nothing was changed.
type RefusalError struct{ error }

// problems collects the nodes that have the same thing wrong with them.
type problems struct {
	formats []string
	names   map[string][]string
}

// add takes a format with one %s, for the nodes' names.
func (p *problems) add(name, format string) {
	if p.names[format] == nil {
		p.formats = append(p.formats, format)
	}
	if p.names == nil {
		p.names = map[string][]string{}
	}
	p.names[format] = append(p.names[format], name)
}

func (p *problems) refusal() error {
	var lines []string
	for _, format := range p.formats {
		lines = append(lines, strings.Replace(format, "%s", member.List(p.names[format]), 1))
	}
	if len(lines) == 0 {
		return nil
	}
	return RefusalError{errors.New("nothing was changed: " + strings.Join(lines, "\n"))}
}

// unreachable says why a Node that is Ready can take no request, with %s for its name. It is empty if it can.
func unreachable(m member.Member, word member.Word) string {
	const orLeaveOut = ", or leave it out with the label " + member.IgnoreLabel + "=true"
	switch {
	case m.Status == nil:
		return "no status comes from %s, which has no Slipway or too old a one: switch it to this release" + orLeaveOut
	case !m.IsCurrent():
		return "the daemon of %s has not spoken in this boot: see 'systemctl status scuttle' there" + orLeaveOut
	case !word.IsAllowedBy(m.Status.Accepts):
		return fmt.Sprintf("the running system of %%s takes no request to %s: add that to reboot.acceptRequests and switch to it", word) + orLeaveOut
	}
	return ""
}
