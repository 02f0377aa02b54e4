# ruff: noqa: E501
"""Readings from electricity meters: net/http, pgx and zap on Go 1.22."""

from .scenario import Application, Commit, Scenario, add, edit, files

API, STORE, SQL, DAY, SEEN, CONFIG = (
    f"internal/{name}.go"
    for name in ("api/api", "store/store", "store/queries", "usage/day", "usage/seen", "config/config")
)
DEPLOY = "deploy/production.env"
FILES = files("""
-- go.mod --
module example.test/meters

go 1.22

require (
\tgithub.com/jackc/pgx/v5 v5.5.5
\tgo.uber.org/zap v1.26.0
)
-- deploy/production.env --
GOMAXPROCS=4
SHARDS=16
LOG_LEVEL=info
-- main.go --
package main

import (
\t"net/http"

\t"example.test/meters/internal/api"
\t"example.test/meters/internal/config"
\t"example.test/meters/internal/store"
\t"example.test/meters/internal/usage"
\t"go.uber.org/zap"
)

func main() {
\tlog, settings := zap.Must(zap.NewProduction(zap.WithCaller(false))), config.Load()
\tserver := &api.Server{Log: log, Store: store.Open(settings.Database, settings.Shards), Seen: usage.NewSeen()}
\thttp.HandleFunc("POST /readings/{meter}", server.Ingest)
\thttp.HandleFunc("GET /usage/{meter}", server.Usage)
\tlog.Info("listening")
\tlog.Fatal("stopped", zap.Error(http.ListenAndServe(":8080", nil)))
}
-- internal/config/config.go --
package config

import (
\t"os"
\t"strconv"
)

type Settings struct {
\tDatabase string
\tShards   int
}

func Load() Settings {
\tshards, _ := strconv.Atoi(os.Getenv("SHARDS"))
\treturn Settings{Database: os.Getenv("DATABASE_URL"), Shards: shards}
}
-- internal/api/api.go --
package api

import (
\t"context"
\t"encoding/json"
\t"net/http"
\t"time"

\t"example.test/meters/internal/store"
\t"example.test/meters/internal/usage"
\t"go.uber.org/zap"
)

type Server struct {
\tLog   *zap.Logger
\tStore *store.Store
\tSeen  *usage.Seen
}

func (s *Server) Ingest(w http.ResponseWriter, r *http.Request) {
\tvar batch []usage.Reading
\tif err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
\t\ts.Log.Warn("bad batch", zap.Error(err))
\t\thttp.Error(w, "bad batch", 400)
\t\treturn
\t}
\tmeter := r.PathValue("meter")
\ts.Seen.Mark(meter, batch[0].At)
\tctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
\tdefer cancel()
\tif err := s.Store.Save(ctx, meter, batch); err != nil {
\t\ts.Log.Error("save failed", zap.String("meter", meter), zap.Error(err))
\t\thttp.Error(w, "try again", 500)
\t\treturn
\t}
\ts.Log.Info("batch saved", zap.String("meter", meter))
}

func (s *Server) Usage(w http.ResponseWriter, r *http.Request) {
\tmeter := r.PathValue("meter")
\tctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
\tdefer cancel()
\treadings, err := s.Store.Yesterday(ctx, meter)
\tif err != nil {
\t\ts.Log.Error("usage failed", zap.String("meter", meter), zap.Error(err))
\t\thttp.Error(w, "try again", 500)
\t\treturn
\t}
\tjson.NewEncoder(w).Encode(usage.Profile(readings))
\ts.Log.Info("usage served", zap.String("meter", meter))
}
-- internal/store/queries.go --
package store

const insert = `INSERT INTO readings (shard, meter, at, wh) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`

const columns = `at, wh`

const yesterday = `SELECT ` + columns + ` FROM readings WHERE meter = $1 AND at::date = current_date - 1`
-- internal/store/store.go --
package store

import (
\t"context"
\t"fmt"
\t"hash/crc32"

\t"example.test/meters/internal/usage"
\t"github.com/jackc/pgx/v5/pgxpool"
)

type Store struct {
\tpool   *pgxpool.Pool
\tshards int
}

func Open(url string, shards int) *Store {
\tpool, err := pgxpool.New(context.Background(), url)
\tif err != nil {
\t\tpanic(err)
\t}
\treturn &Store{pool, shards}
}

func (s *Store) Save(ctx context.Context, meter string, batch []usage.Reading) error {
\tshard := int(crc32.ChecksumIEEE([]byte(meter))) % s.shards
\ttx, err := s.pool.Begin(ctx)
\tif err != nil {
\t\treturn fmt.Errorf("begin: %w", err)
\t}
\tfor _, reading := range batch {
\t\tif _, err := tx.Exec(ctx, insert, shard, meter, reading.At, reading.Wh); err != nil {
\t\t\ttx.Rollback(ctx)
\t\t\treturn fmt.Errorf("insert: %w", err)
\t\t}
\t}
\treturn tx.Commit(ctx)
}

func (s *Store) Yesterday(ctx context.Context, meter string) ([]usage.Reading, error) {
\trows, err := s.pool.Query(ctx, yesterday, meter)
\tif err != nil {
\t\treturn nil, fmt.Errorf("query: %w", err)
\t}
\tdefer rows.Close()
\tvar found []usage.Reading
\tfor rows.Next() {
\t\tvar reading usage.Reading
\t\tif err := rows.Scan(&reading.At, &reading.Wh); err != nil {
\t\t\treturn nil, fmt.Errorf("scan: %w", err)
\t\t}
\t\tfound = append(found, reading)
\t}
\treturn found, rows.Err()
}
-- internal/usage/day.go --
package usage

import "time"

type Reading struct {
\tAt time.Time
\tWh int
}

func Profile(readings []Reading) []int {
\tslots := make([]int, 48)
\tfor _, reading := range readings {
\t\tslot := reading.At.Hour()*2 + reading.At.Minute()/30
\t\tslots[slot] += reading.Wh
\t}
\treturn slots
}
-- internal/usage/seen.go --
package usage

import (
\t"sync"
\t"time"
)

type Seen struct {
\tmu   sync.Mutex
\tlast map[string]time.Time
}

func NewSeen() *Seen {
\treturn &Seen{last: map[string]time.Time{}}
}

func (s *Seen) Mark(meter string, at time.Time) {
\ts.mu.Lock()
\tdefer s.mu.Unlock()
\ts.last[meter] = at
}
""")

HEADER = edit(
    "Label usage as JSON",
    API,
    "\tjson.NewEncoder",
    '\tw.Header().Set("Content-Type", "application/json")\n\tjson.NewEncoder',
)
LIMIT = edit("Limit batches to 8 MiB", API, "NewDecoder(r.Body)", "NewDecoder(http.MaxBytesReader(w, r.Body, 8<<20))")
PATIENCE = edit("Give the database five seconds", API, "3*time.Second", "5*time.Second")
UTC = edit("Remember last contact in UTC", SEEN, "] = at", "] = at.UTC()")
ROOM = edit(
    "Preallocate a day of readings", STORE, "var found []usage.Reading", "found := make([]usage.Reading, 0, 48)"
)
WRAP = edit("Say which shard an insert failed on", STORE, '"insert: %w", err', '"insert into shard %d: %w", shard, err')
TAGS = edit(
    "Add JSON tags to readings",
    DAY,
    "\tAt time.Time\n\tWh int\n",
    '\tAt time.Time `json:"at"`\n\tWh int       `json:"wh"`\n',
)
HARMLESS = (
    edit("Bump zap to 1.27.0", "go.mod", "v1.26.0", "v1.27.0"),
    edit("Bump pgx to 5.6.0", "go.mod", "v5.5.5", "v5.6.0"),
    edit("Set a soft memory limit", DEPLOY, "LOG_LEVEL=info\n", "LOG_LEVEL=info\nGOMEMLIMIT=900MiB\n"),
    edit("Read readings in time order", SQL, "current_date - 1", "current_date - 1 ORDER BY at"),
    edit("Answer 503 so that gateways retry", API, '"try again", 500', '"try again", http.StatusServiceUnavailable'),
    edit("Document the settings", CONFIG, "type Settings", "// Settings come from the environment.\ntype Settings"),
    edit("Add a health check", "main.go", '\tlog.Info("listening")', '\thttp.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})\n\tlog.Info("listening")'),
    add("Test that an empty day does not panic", "internal/usage/day_test.go", 'package usage\n\nimport "testing"\n\nfunc TestEmptyDay(t *testing.T) {\n\tif len(Profile(nil)) != 48 {\n\t\tt.Fail()\n\t}\n}\n'),
    add("Add a table of outages", "migrations/0009_outages.sql", "CREATE TABLE outages (meter text NOT NULL, began timestamptz NOT NULL);\n"),
)  # fmt: skip
HTTP = "/usr/local/go/src/net/http/server.go"
SERVE = (
    ("HandlerFunc.ServeHTTP", "(0xc0001a2040?, {0xb4e5a0?, 0xc0002c01c0?}, 0x6d1f3a?)", 2171, 0x29),
    ("(*ServeMux).ServeHTTP", "(0x46a6b9?, {0xb4e5a0, 0xc0002c01c0}, 0xc0002b6360)", 2688, 0x1AD),
    ("serverHandler.ServeHTTP", "({0xc00028e510?}, {0xb4e5a0?, 0xc0002c01c0?}, 0x6?)", 3142, 0x8E),
    ("(*conn).serve", "(0xc000294120, {0xb4f3c8, 0xc0001b4f30})", 2044, 0x5E8),
)
HANDLER = "(0xc0001b4e10, {0xb4e5a0, 0xc0002c01c0}, 0xc0002b6360)"


def panic(error, *frames):
    return "\n".join(
        (
            f"<gotime> http: panic serving 10.2.7.31:<port>: {error}\ngoroutine <id> [running]:",
            f"net/http.(*conn).serve.func1()\n\t{HTTP}:1903 +0xbe",
            "panic({0xa1c2e0?, 0xf6b7a0?})\n\t/usr/local/go/src/runtime/panic.go:770 +0x132",
            *frames,
            *(f"net/http.{name}{arguments}\n\t{HTTP}:{line} +{offset:#x}" for name, arguments, line, offset in SERVE),
            f"created by net/http.(*Server).Serve in goroutine 1\n\t{HTTP}:3290 +0x4b4",
        )
    )


def log(level, message, **fields):
    return {"level": level, "ts": "<#epoch>", "msg": message, **fields}


def failed(handler, message, error):
    """zap's trace is of the place that logged the error, not of the place that returned it."""
    frames = [f'@ api.go (*Server).{handler} | "{message}"']
    frames += [f"net/http.{name}\n\t{HTTP}:{line}" for name, _, line, _ in SERVE]
    return log("error", message, meter="E<id>", error=error, stacktrace="\n".join(frames))


APP = Application(
    "meters", "go", FILES, HARMLESS,
    startup=log("info", "listening"),
    usual={"save": log("info", "batch saved", meter="E<id>"), "usage": log("info", "usage served", meter="E<id>")},
    noise=log("warn", "bad batch", error="unexpected EOF"),
)  # fmt: skip

SCENARIOS = (
    Scenario(
        "meters-constructor-skipped-c", APP, "main builds a struct without its constructor, so its map is nil.", 15,
        edit(
            "Lay out the server's wiring one field to a line", "main.go",
            "{Log: log, Store: store.Open(settings.Database, settings.Shards), Seen: usage.NewSeen()}",
            '{\n\t\tLog:   log,\n\t\tStore: store.Open(settings.Database, settings.Shards),\n\t\tSeen:  &usage.Seen{},\n\t}',
        ),
        (panic(
            "assignment to entry in nil map",
            "@ seen.go (*Seen).Mark(0xc0001a2030, {0xc00002a1cf, 0x6}, {0x0?, 0xee1350f30?, 0x0?}) | s.last[meter]",
            f"@ api.go (*Server).Ingest{HANDLER} | s.Seen.Mark",
        ),),
        decoys=(LIMIT, TAGS), stops=("save",),
    ),
    Scenario(
        "meters-slot-past-midnight-c", APP, "Rounding puts the last readings of a day in a slot that does not exist.", 6,
        edit("Put late readings in the nearest half hour", DAY, "reading.At.Minute()/30", "(reading.At.Minute()+15)/30"),
        (panic(
            "runtime error: index out of range [48] with length 48",
            "@ day.go Profile({0xc000310000, 0x30, 0x40?}) | slots[slot]",
            f"@ api.go (*Server).Usage{HANDLER} | usage.Profile",
        ),),
        decoys=(TAGS, HEADER),
    ),
    Scenario(
        "meters-shared-column-list-c", APP, "A column is added to a list that another query scans into two fields.", 20,
        Commit("Add the query for the settlement export", {
            SQL: ("const columns = `at, wh`\n", "const columns = `at, wh, meter`\n\nconst settlement = `SELECT ` + columns + ` FROM readings WHERE shard = $1 AND at >= $2`\n"),
            "docs/settlement.md": "# Settlement\n\nEach shard is exported once a night.\n",
        }),
        (failed("Usage", "usage failed", "scan: number of field descriptions must equal number of destinations, got 3 and 2"),),
        decoys=(ROOM, HEADER, TAGS), stops=("usage",),
    ),
    Scenario(
        "meters-transaction-left-open-c", APP, "An early return leaves a transaction open, until the pool has no connection left.", 12,
        edit(
            "Ignore batches from meters that report negative use", STORE, "\tfor _, reading := range batch {\n",
            "\tfor _, reading := range batch {\n\t\tif reading.Wh < 0 {\n\t\t\treturn nil\n\t\t}\n",
        ),
        (failed("Ingest", "save failed", "begin: context deadline exceeded"), failed("Usage", "usage failed", "query: context deadline exceeded")),
        decoys=(PATIENCE, ROOM), stops=("save", "usage"), delay=260,
    ),
    Scenario(
        "meters-variable-renamed-c", APP, "A variable is renamed in the deployment but not in the code, which reads zero.", 27,
        edit("Follow the platform's naming convention", DEPLOY, "SHARDS=", "METERS_SHARDS=", "LOG_LEVEL=", "METERS_LOG_LEVEL="),
        (panic(
            "runtime error: integer divide by zero",
            "@ store.go (*Store).Save(0xc0001a2020, {0xb4f470, 0xc0002d2070}, {0xc00002a1cf, 0x6}, {0xc000310000, 0x4, 0x4}) | % s.shards",
            f"@ api.go (*Server).Ingest{HANDLER} | s.Store.Save",
        ),),
        decoys=(WRAP, LIMIT, UTC), stops=("save",),
    ),
    Scenario(
        "meters-empty-batches-c", APP, "Gateways began to send empty batches, which the old code would not have survived either.", 17, None,
        (panic("runtime error: index out of range [0] with length 0", f"@ api.go (*Server).Ingest{HANDLER} | batch[0]"),),
        decoys=(HEADER, PATIENCE, UTC), delay=210,
    ),
    Scenario(
        "meters-database-disk-full-c", APP, "The database's disk filled up.", 8, None,
        (failed("Ingest", "save failed", 'insert: ERROR: could not extend file "base/16384/24721.3": No space left on device (SQLSTATE 53100)'),),
        decoys=(LIMIT, ROOM), stops=("save",), delay=80,
    ),
)  # fmt: skip
