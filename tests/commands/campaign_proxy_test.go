package commands

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"
)

// sender finds out from the start of a request's path who sent it, and takes that off.
func (c *trial) sender(r *http.Request) *actor {
	number, path, _ := strings.Cut(r.URL.Path[1:], "/")
	r.URL.Path = "/" + path
	index, _ := strconv.Atoi(number)
	return c.actors[index]
}

// serve is the proxy.
func (c *trial) serve(w http.ResponseWriter, r *http.Request, api http.Handler) {
	// A sender may be suspended between its header and its body, and waking it takes the mutex.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	c.mutex.Lock()
	sender := c.sender(r)
	sender.requests.Add(1)
	if c.requests++; c.mishaps[c.requests] != nil && !c.over {
		c.mishaps[c.requests]()
	}
	fault, pause := "", c.pause(300*time.Millisecond)
	if c.chance(c.rate) {
		fault = []string{"401", "404", "410", "429", "500", "refuse", "delay", "cut", "cut"}[c.random.IntN(9)]
		if c.chance(0.02) {
			fault = "drop"
		}
	}
	c.note("%s: %s %s %s", sender, r.Method, r.URL, fault)
	c.mutex.Unlock()

	switch code, _ := strconv.Atoi(fault); {
	case code != 0:
		w.Header().Set("Retry-After", "10")
		writeStatus(w, code)
		return
	case fault == "drop":
		<-r.Context().Done()
		return
	case fault == "refuse":
		panic(http.ErrAbortHandler)
	case fault == "delay":
		time.Sleep(pause)
	}
	if r.URL.Query().Has("watch") {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if fault == "cut" {
			defer time.AfterFunc(pause, cancel).Stop()
		}
		api.ServeHTTP(w, r.WithContext(ctx))
		return
	}
	answer := func() *httptest.ResponseRecorder {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if c.over {
			panic(http.ErrAbortHandler)
		}
		if writesLock(r) {
			defer c.lockWritten()
		}
		answer := c.pass(r, api, sender.mandate)
		if r.Method != http.MethodGet {
			c.note("%s: %s %s ends with %d", sender, r.Method, r.URL.Path, answer.Code)
		}
		return answer
	}()
	if fault == "cut" {
		panic(http.ErrAbortHandler)
	}
	relay(w, answer)
}
