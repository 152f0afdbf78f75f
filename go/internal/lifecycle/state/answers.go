package state

import "slices"

// keptAnswers is how many requests of the fleet are remembered, so that none is carried out twice.
const keptAnswers = 16

// Verdict is what became of a request that came through the Node.
type Verdict string

// The verdicts.
const (
	Accepted  Verdict = "accepted" // It is being carried out.
	Done      Verdict = "done"
	Postponed Verdict = "postponed"
	Refused   Verdict = "refused" // It was not allowed, failed, or was called off.
)

// Answer is the node's to such a request.
type Answer struct {
	ID      string  `json:"id"`
	Word    string  `json:"word"`
	BootID  string  `json:"bootID"`
	Verdict Verdict `json:"verdict"`
	Error   string  `json:"error,omitempty"`
}

// AnswerTo returns the answer to a request, which is empty if there is none.
func (l *Lifecycle) AnswerTo(id string) Answer {
	if i := slices.IndexFunc(l.Answers, func(a Answer) bool { return a.ID == id }); i >= 0 {
		return l.Answers[i]
	}
	return Answer{}
}

// LastAnswer returns that to the latest request, which is empty if there has been none.
func (l *Lifecycle) LastAnswer() Answer {
	if len(l.Answers) == 0 {
		return Answer{}
	}
	return l.Answers[len(l.Answers)-1]
}

// SetAnswer stores an answer, in place of any earlier one to its request.
func (s *Store) SetAnswer(answer Answer) error {
	return s.change(func(v View) {
		answer.BootID = v.BootID
		answers := slices.Clone(v.Answers)
		if i := slices.IndexFunc(answers, func(a Answer) bool { return a.ID == answer.ID }); i >= 0 {
			answers[i] = answer
		} else {
			answers = append(answers[max(len(answers)+1-keptAnswers, 0):], answer)
		}
		v.Answers = answers
	})
}
