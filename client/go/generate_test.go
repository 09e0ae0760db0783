package quantwire_test

import (
	"os/exec"
	"testing"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	if output, err := exec.Command("./generate.sh", "--check").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
