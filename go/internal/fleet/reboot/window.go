package reboot

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Window is a time of the week in which a reboot may begin. One that ends no later than it starts runs
// into the next day.
type Window struct {
	days       [7]bool
	start, end int // Minutes from midnight.
}

var windowPattern = regexp.MustCompile(`^(?:([A-Za-z][A-Za-z,. -]*?)\s+)?([01]?\d|2[0-3]):([0-5]\d)\s*-\s*(?:([01]?\d|2[0-3]):([0-5]\d)|24:00)$`)

// ParseWindow reads "[DAYS] HH:MM-HH:MM", with days like "Mon-Fri" or "Sat,Sun".
func ParseWindow(text string) (Window, error) {
	bad := fmt.Errorf("%q is no window: write it like '02:00-05:00' or 'Mon-Fri,Sun 22:00-04:00'", text)
	match := windowPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Window{}, bad
	}
	minutes := func(hour, minute string) int {
		h, _ := strconv.Atoi(hour) // Empty for 24:00, which is the next day's 00:00.
		m, _ := strconv.Atoi(minute)
		return 60*h + m
	}
	w := Window{start: minutes(match[2], match[3]), end: minutes(match[4], match[5])}
	if match[1] == "" {
		match[1] = "Mon-Sun"
	}
	for days := range strings.SplitSeq(strings.ReplaceAll(match[1], "..", "-"), ",") {
		from, to, isRange := strings.Cut(days, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return Window{}, bad
		}
		for w.days[last] = true; first != last; first = (first + 1) % 7 {
			w.days[first] = true
		}
	}
	return w, nil
}

func weekday(name string) int {
	name = strings.TrimSpace(name)
	for day := range 7 {
		if full := time.Weekday(day).String(); strings.EqualFold(name, full) || strings.EqualFold(name, full[:3]) {
			return day
		}
	}
	return -1
}

// OpenUntil returns the latest end of the windows that hold a time, by the wall clock of its zone.
func OpenUntil(windows []Window, now time.Time) (end time.Time, open bool) {
	for _, w := range windows {
		for _, daysAgo := range []int{0, 1} {
			at := func(minutes int) time.Time {
				return time.Date(now.Year(), now.Month(), now.Day()-daysAgo, 0, minutes, 0, 0, now.Location())
			}
			closes := at(w.end)
			if w.end <= w.start {
				closes = at(w.end + 24*60)
			}
			if w.days[(int(now.Weekday())+7-daysAgo)%7] && !now.Before(at(w.start)) && now.Before(closes) && closes.After(end) {
				end = closes
			}
		}
	}
	return end, !end.IsZero()
}
