package guard

import "time"

const (
	// A change so soon after our write is taken for the provider's answer to it.
	answerTime = 500 * time.Millisecond
	// So many answers in a row are repaired at once.
	toleratedAnswers = 5
	longestPause     = time.Minute
)

// backoff slows us down against an agent that undoes each of our writes.
type backoff struct {
	written time.Time // Of our last write, until the provider changes it.
	servers string    // The provider's, at that write.
	answers int
	until   time.Time
}

func (b *backoff) wrote(now time.Time, servers string) { b.written, b.servers = now, servers }

// undone records that the file needs a repair, and returns the pause that begins with this.
func (b *backoff) undone(now time.Time, servers string) time.Duration {
	written := b.written
	b.written = time.Time{}
	if servers != b.servers || (!written.IsZero() && now.Sub(written) > answerTime) {
		b.answers, b.until = 0, time.Time{}
		return 0
	}
	if written.IsZero() {
		return 0
	}
	if b.answers++; b.answers <= toleratedAnswers {
		return 0
	}
	pause := min(time.Second<<min(b.answers-toleratedAnswers-1, 10), longestPause)
	b.until = now.Add(pause)
	return pause
}
