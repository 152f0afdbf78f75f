package metrics

import model "github.com/prometheus/client_model/go"

// families are metrics as Prometheus's encoder takes them. Its registry would cost every node memory.
type families []*model.MetricFamily

func (f *families) gauge(name, help string, value float64, labels ...*model.LabelPair) {
	f.add(name, help, model.MetricType_GAUGE, &model.Metric{Label: labels, Gauge: &model.Gauge{Value: &value}})
}

func (f *families) counter(name, help string, value float64) {
	f.add(name, help, model.MetricType_COUNTER, &model.Metric{Counter: &model.Counter{Value: &value}})
}

// add puts a metric in the last family, if that has its name, or else in a new one.
func (f *families) add(name, help string, kind model.MetricType, metric *model.Metric) {
	if name = "slipway_" + name; len(*f) == 0 || (*f)[len(*f)-1].GetName() != name {
		*f = append(*f, &model.MetricFamily{Name: &name, Help: &help, Type: &kind})
	}
	last := (*f)[len(*f)-1]
	last.Metric = append(last.Metric, metric)
}

func label(name, value string) *model.LabelPair { return &model.LabelPair{Name: &name, Value: &value} }
