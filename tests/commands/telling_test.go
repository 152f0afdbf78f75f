package commands

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

type slackPost struct {
	Path, Token, Channel, Text string
	Thread                     string `json:"thread_ts"`
	Markup                     *bool  `json:"mrkdwn"`
}

// slack answers as the Web API does, with each message's text as its timestamp.
func slack(t *testing.T) (url string, posts func() []slackPost) {
	var mutex sync.Mutex
	var received []slackPost
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		post := slackPost{Path: r.URL.Path, Token: r.Header.Get("Authorization")}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&post))
		mutex.Lock()
		defer mutex.Unlock()
		received = append(received, post)
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"ok": true, "ts": post.Text}))
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []slackPost {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(received)
	}
}

func secretFile(t *testing.T, secret string) string {
	return lab.WriteFile(t, filepath.Join(t.TempDir(), "secret"), []byte("\ufeff"+secret+"\r\n"))
}

func TestSlackBotKeepsOneThreadForEachDeparture(t *testing.T) {
	n := newNode(t)
	url, posts := slack(t)
	flags := []string{"--delete=false", "--slack-api", url, "-channel-id", "C1", "--token-file", secretFile(t, "xoxb-1")}
	require.Zero(t, terminate(t, n.daemon(flags...)))
	daemon := n.start("scuttle", append(flags, "--drain-timeout=5m")...)
	n.until("news of the uncordon", func() bool { return strings.Contains(posts()[len(posts())-1].Text, "Uncordoned") })
	require.Zero(t, terminate(t, daemon))

	var threads []string
	for _, post := range posts() {
		assert.Equal(t, []string{"/chat.postMessage", "Bearer xoxb-1", "C1"}, []string{post.Path, post.Token, post.Channel})
		if strings.Contains(post.Text, "is leaving") {
			assert.Empty(t, post.Thread)
			threads = append(threads, post.Text)
		} else {
			assert.Equal(t, threads[len(threads)-1], post.Thread, post.Text)
		}
	}
	assert.Len(t, threads, 2)
}

func TestNothingOfAPodsBecomesSlackMarkup(t *testing.T) {
	n := newNode(t)
	n.patch(`{"status": {"volumesInUse": ["<!channel> *<https://example.org|x>* &"]}}`, "status")
	url, posts := slack(t)
	n.expect(1, "drain", "--timeout=3s", "--webhook-file", secretFile(t, url+"/hook"))
	last := posts()[len(posts())-1]
	assert.Equal(t, "/hook", last.Path)
	assert.Contains(t, last.Text, "&lt;!channel&gt; *&lt;https://example.org|x&gt;* &amp;")
	assert.Equal(t, new(false), last.Markup)
}

func TestASlackThatHangsDelaysNoDrainAndLeaksNoSecret(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	asked := make(chan *http.Request, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked <- r
		<-r.Context().Done()
	}))
	defer server.Close()
	daemon := n.daemon("-webhook", server.URL+"/T0/secret")
	require.Zero(t, terminate(t, daemon))
	assert.Len(t, asked, 1)
	assert.Regexp(t, `(?s)Deleted Node.*Cannot post to Slack`, daemon.Log())
	assert.NotContains(t, daemon.Log(), "secret")
}

func TestMetricsTellOfTheLastDepartureOnLoopback(t *testing.T) {
	n := newNode(t)
	n.blockedPod("web", grace(600))
	require.Zero(t, terminate(t, n.daemon("--delete=false", "--drain-timeout=14s")))

	port := lab.FreePort(t)
	n.start("scuttle", "--metrics-address", port, "--platform=gcp", "--metadata-url=http://127.0.0.1:1")
	var page string
	n.until("metrics", func() bool {
		response, err := http.Get("http://127.0.0.1:" + port + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		page = string(body)
		return !strings.Contains(page, "slipway_metadata_failures_total 0")
	})
	for _, line := range []string{
		`slipway_last_departure_outcome{outcome="forced"} 1`, `slipway_last_departure_outcome{outcome="clean"} 0`,
		"slipway_last_departure_forced_pods 1", "slipway_inhibitor_held 0", "slipway_node_recorded 1",
	} {
		assert.Contains(t, page, line+"\n")
	}
	assert.Contains(t, lab.MustRun(t, "ss", "-Hltn", "sport", port), "127.0.0.1:"+port)

	named := regexp.MustCompile(`slipway_\w+`).FindAllString(lab.ReadFile(t, checkout.Path("docs", "alerts.yaml")).Text, -1)
	require.NotEmpty(t, named)
	for _, metric := range named {
		assert.Contains(t, page, "# TYPE "+metric+" ")
	}
}

func TestStatusNamesEachWait(t *testing.T) {
	n := newNode(t)
	assert.Equal(t, "No departure is under way\n", n.expect(0, "status"))
	assert.Equal(t, false, n.json("hurry")["hurried"])
	assert.Equal(t, "none", n.json("report")["outcome"])

	n.blockedPod("db")
	n.pod("web", lingers, func(pod *corev1.Pod) { pod.Finalizers = []string{"example.org/backup"} })
	drain := n.start("drain")
	n.untilStatusSays("web: terminating, with the finalizers example.org/backup")
	n.untilStatusSays("db: blocked by the disruption budget")
	assert.Regexp(t, `^Leaving \(drain\): phase evict, \S+ left\n`, n.expect(0, "status"))
	assert.Len(t, n.json("status")["waiting"], 2)
	drain.Kill()
	n.untilStatusSays("was interrupted")
}

func TestHurryEndsADrainWithoutBreakingABudget(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db")
	drain := n.start("drain")
	n.untilStatusSays("blocked by")
	assert.Contains(t, n.expect(0, "hurry"), "blocked pods stay")
	assert.Equal(t, 1, drain.Wait(t))
	assert.Equal(t, []string{"db"}, n.pods())
}

func TestHurryStillGivesPodsTheirGrace(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db", grace(120), lingers)
	daemon, metadata := n.inCloud("aws")
	metadata.Set(lab.AWSSpot, lab.SpotNotice("terminate", 10*time.Minute))
	n.untilStatusSays("blocked by")
	n.expect(0, "hurry")
	n.untilPodsAre("db (terminating)")
	assert.EqualValues(t, 120, *n.getPod("db").DeletionGracePeriodSeconds)
	assert.NotNil(t, n.object())
	n.release("db")
	daemon.WaitForLog(t, "Deleted Node")
	assert.Contains(t, n.expect(0, "report"), "An operator hurried it")
}

func TestReportShowsWhereThePowerWasLost(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db")
	drain := n.start("drain")
	n.untilStatusSays("blocked by")
	drain.Kill()
	stateFile := filepath.Join(n.stateDir, "state.json")
	lab.WriteFile(t, stateFile, []byte(strings.ReplaceAll(lab.ReadFile(t, stateFile).Text, thisBoot(t), "the-last-boot")))

	assert.Regexp(t, `(?s)Cut off after \S+, in the phase evict.*\n  \S+/db +·*█+ +\S+  blocked by .*; unfinished\n`, n.expect(0, "report"))
	assert.Equal(t, "evict", n.json("report")["stoppedIn"])
	assert.Equal(t, "idle", n.json("status")["state"])
}

func TestAWebhookGetsEachEventOnceAndItsRateLimitIsHonoured(t *testing.T) {
	for _, flag := range []string{"--notify-url-file", "--webhook-file"} {
		t.Run(flag, func(t *testing.T) {
			n := newNode(t)
			var mutex sync.Mutex
			var limited time.Time
			var bodies []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mutex.Lock()
				defer mutex.Unlock()
				if limited.IsZero() {
					limited = time.Now()
					w.Header().Set("Retry-After", "2")
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				assert.GreaterOrEqual(t, time.Since(limited), 2*time.Second)
				body, _ := io.ReadAll(r.Body)
				bodies = append(bodies, string(body))
				w.WriteHeader(http.StatusNoContent)
			}))
			defer server.Close()
			n.blockedPod("db")
			n.start("drain", flag, secretFile(t, server.URL))
			n.until("two events", func() bool {
				mutex.Lock()
				defer mutex.Unlock()
				return len(bodies) == 2
			})
			assert.Contains(t, bodies[0], "is leaving within")
			if assert.Contains(t, bodies[1], "Cordoned Node"); flag == "--notify-url-file" {
				assert.Regexp(t, `^{"node":"`+n.name+`","reason":"Cordoned","message":"Cordoned Node \S+","warning":false,"time":"20.*Z"}$`, bodies[1])
			}
		})
	}
}
