package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"slipway/internal/cli/duration"
)

// DefaultStateDir is where Slipway keeps what it must remember across boots.
const DefaultStateDir = "/var/lib/slipway"

// StateDirFlag is --state-dir.
func StateDirFlag() cli.Flag {
	return &cli.StringFlag{Name: "state-dir", Value: DefaultStateDir, Usage: "keep state in `DIR`, made if absent"}
}

type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// ChoiceFlag takes one of the allowed words, by default the first. Read it with Context.String.
func ChoiceFlag(name, usage string, allowed ...string) cli.Flag {
	return &cli.GenericFlag{
		Name:  name,
		Usage: fmt.Sprintf("%s: %s", usage, strings.Join(allowed, ", ")),
		Value: &choice{value: allowed[0], allowed: allowed},
	}
}

type durationValue time.Duration

func (d *durationValue) String() string { return time.Duration(*d).String() }

func (d *durationValue) Set(text string) error {
	value, err := duration.Parse(text)
	*d = durationValue(value)
	return err
}

// DurationFlag takes a positive time; a bare number is seconds. Read it with Context.Duration.
func DurationFlag(name, usage string, value time.Duration) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage, Value: (*durationValue)(&value)}
}

type delayValue struct{ durationValue }

func (d *delayValue) Set(text string) error {
	if value, err := time.ParseDuration(text); err == nil && value == 0 {
		d.durationValue = 0
		return nil
	}
	return d.durationValue.Set(text)
}

// DelayFlag is a DurationFlag that can be 0, as it is by default.
func DelayFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage, Value: &delayValue{}}
}

// OutputFlag is --output, which Print reads.
func OutputFlag() cli.Flag {
	return ChoiceFlag("output", "print the result as `FORMAT`", "text", "json")
}

// Print writes a command's result to standard output: as JSON if --output asks for it, else as text.
func Print(c *cli.Context, result any, text string) error {
	if c.String("output") == "json" {
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	_, err := io.WriteString(c.App.Writer, strings.TrimSuffix(text, "\n")+"\n")
	return err
}

type list []string

func (l *list) String() string { return strings.Join(*l, " ") }

func (l *list) Set(value string) error {
	*l = append(*l, value)
	return nil
}

// ListFlag can be repeated, and keeps each value whole, commas included. Read it with List.
func ListFlag(name, usage string) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage + "; can be repeated", Value: &list{}}
}

// List returns the values of a ListFlag, or none if the command lacks it.
func List(c *cli.Context, name string) []string {
	if values, has := c.Generic(name).(*list); has {
		return *values
	}
	return nil
}

// InCategory puts a flag of this package's making under a heading in the help.
func InCategory(category string, flag cli.Flag) cli.Flag {
	flag.(*cli.GenericFlag).Category = category
	return flag
}
