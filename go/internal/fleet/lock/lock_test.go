package lock

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/kube"
	"slipway/internal/kube/kubetest"
)

func take(ctx context.Context, cluster kube.Cluster, purpose Purpose) error {
	return Take(ctx, cluster, Claim{
		Node: cluster.NodeName(), Group: "g", Slots: 1, Purpose: purpose, DeletesNode: true,
		Waiting: func(string) {}, Wanted: func() bool { return true },
	})
}

var (
	reboot      = Purpose{For: Reboot, BootID: "a", Request: "1"}
	maintenance = Purpose{For: Maintenance, BootID: "a", Request: "2"}
)

func read(t *testing.T, api *kubetest.Server) Record {
	t.Helper()
	record, err := Parse(api.Data())
	require.NoError(t, err)
	return record
}

func release(t *testing.T, api *kubetest.Server, node string) {
	t.Helper()
	_, err := Release(t.Context(), api.Client(node), node)
	require.NoError(t, err)
}

func TestDeadWaitersForfeitTogetherAndTheLivingKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := kubetest.New()
		require.NoError(t, take(t.Context(), api.Client("holder"), reboot))
		dying, die := context.WithCancel(t.Context())
		served := make(chan string, 3)
		for i := range 30 {
			name, ctx := fmt.Sprint("n", i), dying
			if i%10 == 9 {
				ctx = t.Context()
			}
			go func() {
				if take(ctx, api.Client(name), reboot) == nil {
					served <- name
				}
			}()
			synctest.Wait()
		}
		die()

		last := "holder"
		for _, want := range []string{"n9", "n19", "n29"} {
			release(t, api, last)
			start := time.Now()
			last = <-served
			assert.Equal(t, want, last)
			assert.Less(t, time.Since(start), 2*forfeit+maxPause)
		}
		assert.Empty(t, read(t, api).Queue)
	})
}

func TestWaitersOutlastAnAPIServerThatStartsAndForfeitNobodyForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := kubetest.New()
		var starting atomic.Bool
		var waiters sync.WaitGroup
		var order []string
		require.NoError(t, take(t.Context(), api.Client("holder"), reboot))
		for i, name := range []string{"first", "second"} {
			client := api.Client(name)
			client.Network = func(_ context.Context, _ kubetest.Verb, send func() error) error {
				if starting.Load() {
					return kubetest.ErrStarting
				}
				return send()
			}
			starting.Store(i == 1) // The second has never read the lock.
			waiters.Go(func() {
				assert.NoError(t, take(t.Context(), client, reboot))
				order = append(order, name)
				release(t, api, name)
			})
			synctest.Wait()
		}
		release(t, api, "holder")
		time.Sleep(10 * time.Minute)
		starting.Store(false)
		waiters.Wait()
		assert.Equal(t, []string{"first", "second"}, order)
	})
}

func TestOnlyTheEndOfEveryPurposeFreesASlot(t *testing.T) {
	api := kubetest.New()
	again := Purpose{For: Reboot, BootID: "b", Request: "3"}
	for _, purpose := range []Purpose{reboot, maintenance, again} {
		require.NoError(t, take(t.Context(), api.Client("n1"), purpose))
	}
	record := read(t, api)
	assert.Equal(t, "reboot and maintenance", record.Holder("n1").Uses())
	record.End("n1", func(p Purpose) bool { return p == again })
	assert.Equal(t, "a", record.Holder("n1").BootID, "the first release must see a slot of the earlier boot")
	record.End("n1", func(p Purpose) bool { return p == reboot })
	assert.Equal(t, "maintenance", record.Holder("n1").Uses())
	record.End("n1", func(p Purpose) bool { return p == maintenance })
	assert.Nil(t, record.Holder("n1"))
}

// rewrite changes a holder as the first release does, which writes only the fields that it knows.
func rewrite(t *testing.T, api *kubetest.Server, change func(holder map[string]any)) {
	t.Helper()
	data := api.Data()
	var stored struct {
		Version int              `json:"version"`
		Holders []map[string]any `json:"holders"`
	}
	require.NoError(t, json.Unmarshal([]byte(data[lockKey]), &stored))
	require.NotContains(t, stored.Holders[0], "purposes")
	change(stored.Holders[0])
	text, err := json.Marshal(stored)
	require.NoError(t, err)
	data[lockKey] = string(text)
	api.SetData(data)
}

func TestPurposesSurviveTheFirstReleasesWrites(t *testing.T) {
	api := kubetest.New()
	require.NoError(t, take(t.Context(), api.Client("n1"), maintenance))
	rewrite(t, api, func(map[string]any) {})
	assert.Equal(t, []Purpose{maintenance}, read(t, api).Holder("n1").Purposes)

	rewrite(t, api, func(holder map[string]any) { holder["bootID"] = "b" })
	assert.Equal(t, []Purpose{maintenance, {For: Reboot, BootID: "b"}}, read(t, api).Holder("n1").Purposes, "it took the slot again")

	rewrite(t, api, func(holder map[string]any) { holder["since"] = "2001-01-01T00:00:00Z" })
	assert.Equal(t, []Purpose{{For: Reboot, BootID: "b"}}, read(t, api).Holder("n1").Purposes, "it released the slot, and took a new one")
}

func TestAnyReasonPauses(t *testing.T) {
	for _, reason := range []string{"", " ", "false", " false\n", "release week"} {
		api := kubetest.New()
		_, err := Update(t.Context(), api.Client("n1"), func(r *Record) { r.Pause(reason) })
		require.NoError(t, err)
		assert.ErrorIs(t, take(t.Context(), api.Client("n1"), reboot), ErrPaused, "%q", reason)
	}
}

func TestADamagedLockEndsTheWaitWithTheRemedy(t *testing.T) {
	for _, key := range []string{lockKey, slotsKey} {
		api := kubetest.New()
		api.SetData(map[string]string{key: "{"})
		assert.ErrorContains(t, take(t.Context(), api.Client("n1"), reboot), fmt.Sprintf("remove the key %q", key))
	}
}
