package ready

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parsed(t *testing.T, fields string) (content map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &content))
	return content
}

func TestPatienceGrowsWithTheSignsOfAController(t *testing.T) {
	schema := func(status string) string {
		return "schema: {openAPIV3Schema: {properties: {status: {" + status + "}}}}"
	}
	conditions, open := schema("properties: {conditions: {}}"), schema("x-kubernetes-preserve-unknown-fields: true")
	for version, want := range map[string][2]time.Duration{
		"schema: {openAPIV3Schema: {}}":       {0, 0},
		schema("properties: {nodes: {}}"):     {0, 0},
		open:                                  {0, 0},
		open + ", subresources: {status: {}}": {possiblePatience, likelyPatience},
		conditions:                            {possiblePatience, likelyPatience},
		conditions + ", additionalPrinterColumns: [{jsonPath: .spec}]":         {possiblePatience, likelyPatience},
		conditions + ", additionalPrinterColumns: [{jsonPath: .status.state}]": {possiblePatience, endlessPatience},
	} {
		reports := reportingOf(parsed(t, version))
		assert.Equal(t, want, [2]time.Duration{reports.patience(false), reports.patience(true)}, version)
	}
}

func TestAnUnreadyStatusAlwaysHasAReason(t *testing.T) {
	for status, want := range map[string]string{
		"ready: true":  "",
		"ready: false": "ready: false",
		"conditions: [{type: Available, status: Unknown, reason: Starting}]": "Starting",
		"state: ready":                                 "",
		"phase: Rebalanced":                            "",
		"state: notReady":                              "its state is notReady",
		"phase: In Progress, message: 1 of 3":          "its phase is In Progress: 1 of 3",
		"conditions: [{type: Ready, status: 'False'}]": "Ready",
		"conditions: [{type: Ready, status: 'False', reason: NoDriver}]":   "NoDriver",
		"conditions: [{type: Stalled, status: 'True', reason: BadSpec}]":   "BadSpec",
		"conditions: [{type: Available, status: 'False', reason: NoPods}]": "NoPods",
		"state: updating, conditions: [{type: Ready, status: 'True'}]":     "",
	} {
		live := &unstructured.Unstructured{Object: parsed(t, "apiVersion: example.org/v1, kind: Policy, status: {"+status+"}")}
		err := Judge(live)
		if err == nil {
			err = judgeReport(live)
		}
		if want == "" {
			assert.NoError(t, err, status)
		} else {
			assert.ErrorContains(t, err, want, status)
		}
	}
}

func TestAnEmptyStatusIsNoReport(t *testing.T) {
	for status, want := range map[string]bool{
		"":                               false,
		"conditions: [], phase: ''":      false,
		"atProvider: {}":                 false,
		"ready: false":                   true,
		"conditions: [{type: Accepted}]": true,
	} {
		live := parsed(t, "metadata: {managedFields: [{subresource: status, fieldsV1: {'f:status': {}}}]}, status: {"+status+"}")
		assert.Equal(t, want, isReported(&unstructured.Unstructured{Object: live}), status)
	}
}

// cert-manager reports a reissue so.
func TestAnotherConditionDoesNotDateAnOldReady(t *testing.T) {
	live := parsed(t, "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}, {type: Issuing, observedGeneration: 2}]}")
	observed, _ := observedGeneration(&unstructured.Unstructured{Object: live})
	assert.EqualValues(t, 1, observed)
}
