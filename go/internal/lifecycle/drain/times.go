package drain

import (
	"fmt"
	"time"
)

// DelayShare gives load balancers at most a quarter of the time of a departure that the daemon carries out.
const DelayShare = 4

// ShareOut returns by when, in a time after which the power goes, the drain must end and the last container must
// have stopped. The rest is for the machine's other units.
func ShareOut(limit time.Duration) (drained, stopped time.Duration) {
	return limit * 2 / 3, limit * 11 / 12
}

// Days writes a long time for people.
func Days(span time.Duration) string {
	const day = 24 * time.Hour
	if span < 2*day {
		return span.Round(time.Second).String()
	}
	return fmt.Sprintf("%.3g days", span.Round(day/10).Hours()/24)
}
