package quantwire

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"strings"
	"sync"
)

// A copy of the kernels' table, which generate.sh keeps current.
//
//go:embed aliases.json
var aliasFile []byte

var aliases = sync.OnceValue(func() (table struct{ Types, Profiles map[string]string }) {
	if err := json.Unmarshal(aliasFile, &table); err != nil {
		panic(err)
	}
	return table
})

// canonicalName leaves an unknown name for the server to refuse.
func canonicalName(aliases map[string]string, name string) string {
	name = strings.ToLower(name)
	return cmp.Or(aliases[name], name)
}

// canonical returns e with the names that are sent and stored, which older servers know too.
func (e Encoding) canonical() Encoding {
	table := aliases()
	e.DType, e.ScaleDType = canonicalName(table.Types, e.DType), canonicalName(table.Types, e.ScaleDType)
	e.Profile = canonicalName(table.Profiles, e.Profile)
	return e
}
