# ruff: noqa: E501
"""A stock API: net/http, database/sql and zap."""

from .scenario import Application, Commit, Scenario, add, edit, files

HANDLER, STORE, CONFIG = "api/handler.go", "stock/store.go", "config/config.go"
FILES = files("""
-- go.mod --
module example.test/inventory

go 1.22

require (
	github.com/lib/pq v1.10.7
	go.uber.org/zap v1.26.0
)
-- deploy/production.env --
DB_MAX_CONNS=25
GOMEMLIMIT=400MiB
-- config/config.go --
package config

import (
	"os"
	"strconv"
	"time"
)

var (
	MaxConns = number("DB_MAX_CONNS", 10)

	QueryTimeout = 2 * time.Second
)

func number(name string, fallback int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return fallback
}
-- stock/store.go --
package stock

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
)

type Store struct {
	DB *sql.DB

	mu   sync.Mutex
	hits map[string]int
}

func New(db *sql.DB) *Store {
	return &Store{DB: db, hits: map[string]int{}}
}

func (s *Store) count(sku string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hits[sku]++
}

func (s *Store) Level(ctx context.Context, sku, site string) (int, error) {
	s.count(sku)
	var units int
	row := s.DB.QueryRowContext(ctx, "SELECT units FROM stock WHERE sku = $1 AND site = $2", sku, site)
	if err := row.Scan(&units); err != nil {
		return 0, fmt.Errorf("read stock: %w", err)
	}
	return units, nil
}
-- api/handler.go --
package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"example.test/inventory/config"
	"example.test/inventory/stock"
	"go.uber.org/zap"
)

type Handler struct {
	Store *stock.Store
	Log   *zap.Logger
}

func splitSKU(value string) (string, string) {
	sku, site, found := strings.Cut(value, "@")
	if !found {
		site = "main"
	}
	return sku, site
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), config.QueryTimeout)
	defer cancel()
	sku, site := splitSKU(r.PathValue("sku"))
	units, err := h.Store.Level(ctx, sku, site)
	if err != nil {
		h.Log.Error("lookup failed", zap.Error(err))
		http.Error(w, "try again", http.StatusInternalServerError)
		return
	}
	h.Log.Info("served", zap.String("sku", sku))
	json.NewEncoder(w).Encode(map[string]any{"units": units})
}
-- main.go --
package main

import (
	"database/sql"
	"net/http"
	"os"

	"example.test/inventory/api"
	"example.test/inventory/config"
	"example.test/inventory/stock"
	_ "github.com/lib/pq"
	"go.uber.org/zap"
)

func main() {
	log := zap.Must(zap.NewProduction(zap.WithCaller(false)))
	db, err := sql.Open("postgres", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal("open database", zap.Error(err))
	}
	db.SetMaxOpenConns(config.MaxConns)
	store := stock.New(db)
	http.Handle("GET /stock/{sku}", &api.Handler{Store: store, Log: log})
	log.Info("listening")
	log.Fatal("serve", zap.Error(http.ListenAndServe(":8080", nil)))
}
""")
HARMLESS = (
    edit("Include the site in answers", HANDLER, '{"units": units}', '{"units": units, "site": site}'),
    edit(
        "Fix the content type of answers",
        HANDLER,
        "\tjson.NewEncoder",
        '\tw.Header().Set("Content-Type", "application/json")\n\tjson.NewEncoder',
    ),
    edit(
        "Tell clients when to retry after a timeout",
        HANDLER,
        "\t\thttp.Error(",
        '\t\tw.Header().Set("Retry-After", "5")\n\t\thttp.Error(',
    ),
    edit("Document the SKU syntax", HANDLER, "func splitSKU", "// splitSKU takes SKU or SKU@site.\nfunc splitSKU"),
    edit("Never report negative stock", STORE, "return units, nil", "return max(units, 0), nil"),
    edit("Count with an explicit addition", STORE, "s.hits[sku]++", "s.hits[sku] += 1"),
    edit(
        "Move the stock query to a constant",
        STORE,
        '"SELECT units FROM stock WHERE sku = $1 AND site = $2"',
        "levelQuery",
        "type Store",
        'const levelQuery = "SELECT units FROM stock WHERE sku = $1 AND site = $2"\n\ntype Store',
    ),
    edit("Ignore settings that are zero or negative", CONFIG, "err == nil {", "err == nil && n > 0 {"),
    edit(
        "Keep idle database connections",
        "main.go",
        "\tdb.SetMaxOpenConns",
        "\tdb.SetMaxIdleConns(config.MaxConns)\n\tdb.SetMaxOpenConns",
    ),
    edit("Bump lib/pq to 1.10.9", "go.mod", "1.10.7", "1.10.9"),
    edit("Give the garbage collector more room", "deploy/production.env", "400MiB", "450MiB"),
)
SERVER = "/usr/local/go/src/net/http/server.go"


def failed(error):
    trace = f"""@ handler.go (*Handler).ServeHTTP | Log.Error(
net/http.(*ServeMux).ServeHTTP\n\t{SERVER}:2683
net/http.serverHandler.ServeHTTP\n\t{SERVER}:3137
net/http.(*conn).serve\n\t{SERVER}:2039"""
    return {"level": "error", "ts": "<#epoch>", "msg": "lookup failed", "error": error, "stacktrace": trace}


def panicked(error, frames):
    return f"""<gotime> http: panic serving 10.2.0.31:<port>: {error}
goroutine <id> [running]:
net/http.(*conn).serve.func1()\n\t{SERVER}:1898 +0xbe
panic({{0x7a1c40?, 0xc000218030?}})\n\t/usr/local/go/src/runtime/panic.go:770 +0x132
{frames}
net/http.(*ServeMux).ServeHTTP(0x46f2b9?, {{0x8853d8, 0xc0001c20e0}}, 0xc0001b4240)\n\t{SERVER}:2683 +0x1ad
net/http.serverHandler.ServeHTTP({{0xc000190f30?}}, {{0x8853d8?, 0xc0001c20e0?}}, 0x6?)\n\t{SERVER}:3137 +0x8e
net/http.(*conn).serve(0xc0001a6000, {{0x885a28, 0xc000190e40}})\n\t{SERVER}:2039 +0x5e8
created by net/http.(*Server).Serve in goroutine 1\n\t{SERVER}:3285 +0x4b4"""


SERVING = "@ handler.go (*Handler).ServeHTTP(0xc000116390, {0x8853d8, 0xc0001c20e0}, 0xc0001b4240)"
INVENTORY = Application(
    "inventory", "go", FILES, HARMLESS,
    startup={"level": "info", "ts": "<#epoch>", "msg": "listening"},
    usual={kind: {"level": "info", "ts": "<#epoch>", "msg": "served", "sku": f"{kind}-<id>"} for kind in ("BOOK", "TOY", "TOOL")},
    noise=failed("read stock: sql: no rows in result set"),
)  # fmt: skip
EVERYTHING = (*INVENTORY.usual, "noise")
SCENARIOS = (
    Scenario(
        "go-index-out-of-range", INVENTORY, "A SKU with no site has no second part.", 5,
        edit("Treat site names as case-insensitive", HANDLER, 'sku, site, found := strings.Cut(value, "@")\n\tif !found {', 'parts := strings.SplitN(value, "@", 2)\n\tsku, site := parts[0], strings.ToLower(parts[1])\n\tif site == "" {'),
        (panicked("runtime error: index out of range [1] with length 1", f"@ handler.go splitSKU({{0xc00001e2cb, 0xa}}) | parts[1]\n{SERVING} | splitSKU("),),
        stops=("BOOK", "TOY"), delay=10,
    ),
    Scenario(
        "go-skipped-constructor", INVENTORY, "main builds the store without its constructor, so its map is nil.", 18,
        edit("Wire the handler in one place", "main.go", "\tstore := stock.New(db)\n", "\thandler := &api.Handler{Store: &stock.Store{DB: db}, Log: log}\n", "&api.Handler{Store: store, Log: log}", "handler"),
        (panicked("assignment to entry in nil map", f"""@ store.go (*Store).count(0xc000120150, {{0xc00001e2cb, 0xa}}) | s.hits[sku]
@ store.go (*Store).Level(0xc000120150, {{0x885ad0, 0xc0001d0070}}, {{0xc00001e2cb, 0xa}}, {{0x7e51a2, 0x4}}) | s.count(
{SERVING} | Store.Level("""),),
        stops=EVERYTHING, delay=10,
    ),
    Scenario(
        "go-timeout-without-unit", INVENTORY, "A timeout of 2000 is taken as nanoseconds.", 12,
        Commit("Let operators tune queries", {
            CONFIG: ("2 * time.Second", 'time.Duration(number("QUERY_TIMEOUT_MS", 2000))'),
            "deploy/production.env": ("DB_MAX_CONNS=25\n", "DB_MAX_CONNS=25\nQUERY_TIMEOUT_MS=2000\n"),
        }),
        (failed("read stock: context deadline exceeded"),) * 3,
        stops=EVERYTHING, delay=10,
    ),
    Scenario(
        "go-traffic-spike", INVENTORY, "Fifteen times the usual traffic queues for the database.", 14, None,
        (failed("read stock: context deadline exceeded"),) * 6,
        decoys=(add("Note what to do in a sale", "docs/capacity.md", "# Sales\n\nAdd replicas the day before.\n"),),
        delay=200, traffic=15,
    ),
)  # fmt: skip
