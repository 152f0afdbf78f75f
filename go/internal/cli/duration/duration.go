// Package duration reads times as flags and files give them.
package duration

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const longest = 30 * 24 * time.Hour

// Parse reads a positive time of at most 30 days. A bare number is seconds, and one before "d" is days.
func Parse(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	} else if days, err := strconv.ParseFloat(strings.TrimSuffix(text, "d"), 64); err == nil {
		text = strconv.FormatFloat(days*24, 'f', -1, 64) + "h"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 || value > longest {
		return 0, errors.New("give a positive time of at most 30 days, such as 90, 90s or 10m")
	}
	return value, nil
}
