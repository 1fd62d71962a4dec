package plain

import (
	"fmt"
	"strings"
)

// NotOneOf returns the error for a word that is none of the valid ones. It
// names the nearest of them, and all of them if they are few.
func NotOneOf(what, word string, valid []string) error {
	if len(valid) == 0 {
		return fmt.Errorf("unknown %s %.60q", what, word)
	}
	best, distance := nearest(word, valid)
	switch {
	case distance <= max(2, len(word)/3):
		return fmt.Errorf("unknown %s %.60q; did you mean %q?", what, word, best)
	case len(valid) <= 8:
		return fmt.Errorf("unknown %s %.60q; the choices are %s", what, word, List(valid, len(valid)))
	}
	return fmt.Errorf("unknown %s %.60q; the nearest is %q", what, word, best)
}

func nearest(word string, valid []string) (best string, least int) {
	word = strings.ToLower(word[:min(len(word), 64)])
	for i, candidate := range valid {
		lower := strings.ToLower(candidate)
		distance := editDistance(word, lower)
		if len(word) > 3 && strings.Contains(lower, word) { // "governor" for "cpu.governor"
			distance = min(distance, 2)
		}
		if i == 0 || distance < least {
			best, least = candidate, distance
		}
	}
	return best, least
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
