// Package duration reads times as flags and files give them.
package duration

import (
	"errors"
	"strconv"
	"time"
)

const longest = 30 * 24 * time.Hour

// Parse reads a positive time of at most 30 days. A bare number is seconds.
func Parse(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 || value > longest {
		return 0, errors.New("give a positive time of at most 30 days, such as 90, 90s or 10m")
	}
	return value, nil
}
