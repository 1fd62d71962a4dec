package stats

import "testing"

func TestQuantile(t *testing.T) {
	values := []float64{40, 10, 30, 20}
	for q, want := range map[float64]float64{0: 10, 0.25: 17.5, 0.5: 25, 1: 40} {
		if got := Quantile(values, q); got != want {
			t.Errorf("quantile %g is %g, want %g", q, got, want)
		}
	}
	if values[0] != 40 || Median(nil) != 0 {
		t.Errorf("the values are now %v, and the median of none is %g", values, Median(nil))
	}
}
