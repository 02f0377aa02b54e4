# ruff: noqa: E501
"""Scooters for hire: Echo, pgx, go-redis and zap."""

from .scenario import Application, Commit, Scenario, add, edit, files

API, STORE, FLEET, FRAME, PAY = (
    f"internal/{name}.go" for name in ("api/handlers", "store/store", "fleet/fleet", "telemetry/frame", "pay/client")
)
FILES = files("""
-- go.mod --
module github.com/acme/scooters

go 1.22

require (
\tgithub.com/jackc/pgx/v5 v5.5.3
\tgithub.com/labstack/echo/v4 v4.11.4
\tgithub.com/redis/go-redis/v9 v9.5.1
\tgo.uber.org/zap v1.26.0
\tgolang.org/x/crypto v0.19.0 // indirect
)
-- Dockerfile --
FROM golang:1.22.0 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /scooters .

FROM gcr.io/distroless/base-debian12
COPY --from=build /scooters /scooters
ENTRYPOINT ["/scooters"]
-- deploy/production.yaml --
replicas: 4
env:
  PGPOOL_MAX_CONNS: "12"
  REDIS_ADDR: fleet-redis:6379
  REQUEST_TIMEOUT: 3s
resources:
  limits:
    memory: 384Mi
-- migrations/0021_rides.sql --
CREATE TABLE scooters (id bigint PRIMARY KEY, model text NOT NULL, zone text NOT NULL, retired boolean NOT NULL);
CREATE TABLE rides (id bigserial PRIMARY KEY, scooter bigint NOT NULL, rider bigint NOT NULL, ended timestamptz);
-- internal/store/store.go --
package store

import (
\t"context"
\t"errors"
\t"fmt"

\t"github.com/jackc/pgx/v5/pgxpool"
)

var ErrBusy = errors.New("scooter is in use")

type Store struct{ Pool *pgxpool.Pool }

type Scooter struct {
\tID      int64
\tModel   string
\tZone    string
\tRetired bool
}

func (s *Store) Scooter(ctx context.Context, id string) (Scooter, error) {
\tvar v Scooter
\terr := s.Pool.QueryRow(ctx, "SELECT * FROM scooters WHERE id = $1", id).Scan(&v.ID, &v.Model, &v.Zone, &v.Retired)
\tif err != nil {
\t\treturn v, fmt.Errorf("load scooter: %w", err)
\t}
\treturn v, nil
}

func (s *Store) StartRide(ctx context.Context, scooter, rider int64) (id int64, err error) {
\terr = s.Pool.QueryRow(ctx, "INSERT INTO rides (scooter, rider) VALUES ($1, $2) RETURNING id", scooter, rider).Scan(&id)
\treturn id, err
}
-- internal/telemetry/frame.go --
package telemetry

import "encoding/binary"

type Reading struct {
\tBattery  uint8
\tLat, Lon int32
\tOdometer uint32
}

func Decode(frame []byte) Reading {
\tr := Reading{Battery: frame[0]}
\tr.Lat = int32(binary.BigEndian.Uint32(frame[1:]))
\tr.Lon = int32(binary.BigEndian.Uint32(frame[5:]))
\tr.Odometer = binary.BigEndian.Uint32(frame[9:])
\treturn r
}
-- internal/fleet/fleet.go --
package fleet

import (
\t"context"
\t"sync"
\t"time"

\t"github.com/acme/scooters/internal/telemetry"
\t"github.com/redis/go-redis/v9"
)

type Fleet struct {
\tRedis *redis.Client
\tmu    sync.RWMutex
\tlast  map[string]telemetry.Reading
}

func New(client *redis.Client) *Fleet {
\treturn &Fleet{Redis: client, last: map[string]telemetry.Reading{}}
}

func (f *Fleet) Record(id string, r telemetry.Reading) {
\tf.mu.Lock()
\tdefer f.mu.Unlock()
\tf.last[id] = r
}

func (f *Fleet) Charged() (ids []string) {
\tf.mu.RLock()
\tdefer f.mu.RUnlock()
\tfor id, r := range f.last {
\t\tif r.Battery > 15 {
\t\t\tids = append(ids, id)
\t\t}
\t}
\treturn ids
}

func (f *Fleet) Unlock(ctx context.Context, scooter int64) error {
\treturn f.Redis.RPush(ctx, "unlock", scooter, time.Now().Unix()).Err()
}
-- internal/pay/client.go --
package pay

import (
\t"context"
\t"encoding/json"
\t"fmt"
\t"net/http"
\t"time"
)

var client = &http.Client{Timeout: 2 * time.Second}

type Hold struct {
\tID       string `json:"id"`
\tApproved bool   `json:"approved"`
}

func Reserve(ctx context.Context, rider int64) (hold Hold, err error) {
\turl := fmt.Sprintf("https://api.cardvault.example/v1/customers/%d/holds", rider)
\treq, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
\tres, err := client.Do(req)
\tif err != nil {
\t\treturn hold, err
\t}
\tdefer res.Body.Close()
\terr = json.NewDecoder(res.Body).Decode(&hold)
\treturn hold, err
}
-- internal/api/handlers.go --
package api

import (
\t"io"
\t"net/http"

\t"github.com/acme/scooters/internal/fleet"
\t"github.com/acme/scooters/internal/pay"
\t"github.com/acme/scooters/internal/store"
\t"github.com/acme/scooters/internal/telemetry"
\t"github.com/labstack/echo/v4"
\t"go.uber.org/zap"
)

type Server struct {
\tStore *store.Store
\tFleet *fleet.Fleet
\tLog   *zap.Logger
}

func (s *Server) Ping(c echo.Context) error {
\tframe, err := io.ReadAll(c.Request().Body)
\tif err != nil {
\t\ts.Log.Error("read frame", zap.Error(err))
\t\treturn echo.ErrBadRequest
\t}
\treading := telemetry.Decode(frame)
\ts.Fleet.Record(c.Param("id"), reading)
\treturn c.NoContent(http.StatusNoContent)
}

func (s *Server) Available(c echo.Context) error {
\tids := s.Fleet.Charged()
\treturn c.JSON(http.StatusOK, ids)
}

func (s *Server) Show(c echo.Context) error {
\tscooter, err := s.Store.Scooter(c.Request().Context(), c.Param("id"))
\tif err != nil {
\t\ts.Log.Error("show scooter", zap.Error(err))
\t\treturn echo.ErrInternalServerError
\t}
\treturn c.JSON(http.StatusOK, scooter)
}

func (s *Server) Start(c echo.Context) error {
\tvar in struct{ Scooter, Rider int64 }
\tif err := c.Bind(&in); err != nil {
\t\treturn err
\t}
\tctx := c.Request().Context()
\thold, err := pay.Reserve(ctx, in.Rider)
\tif err != nil {
\t\ts.Log.Error("reserve deposit", zap.Error(err))
\t\treturn echo.ErrBadGateway
\t}
\tif !hold.Approved {
\t\treturn echo.ErrPaymentRequired
\t}
\tride, err := s.Store.StartRide(ctx, in.Scooter, in.Rider)
\tif err == store.ErrBusy {
\t\treturn echo.ErrConflict
\t} else if err != nil {
\t\ts.Log.Error("start ride", zap.Error(err))
\t\treturn echo.ErrInternalServerError
\t}
\tif err := s.Fleet.Unlock(ctx, in.Scooter); err != nil {
\t\ts.Log.Error("send unlock", zap.Error(err))
\t\treturn echo.ErrInternalServerError
\t}
\treturn c.JSON(http.StatusCreated, ride)
}
""")
BATTERY = edit("Hide scooters below 20% charge", FLEET, "Battery > 15", "Battery >= 20")
LAYOUT = edit("Document the telemetry frame", FRAME, "func Decode(", "// Decode reads the charge, then latitude, longitude and odometer, all big-endian.\nfunc Decode(")  # fmt: skip
TAGS = edit("Keep the retired flag out of responses", STORE, "\tRetired bool\n", '\tRetired bool `json:"-"`\n')
ACCEPT = edit("Identify ourselves to the card vault", PAY, "\tres, err := client", '\treq.Header.Set("User-Agent", "acme-scooters")\n\tres, err := client')  # fmt: skip
HARMLESS = (
    edit("Bump zap to 1.27.0", "go.mod", "zap v1.26.0", "zap v1.27.0"),
    edit("Bump pgx to 5.5.4 for the SQL injection fix", "go.mod", "v5.5.3", "v5.5.4"),
    edit("Bump golang.org/x/crypto to 0.21.0", "go.mod", "v0.19.0", "v0.21.0"),
    edit("Build with Go 1.22.1", "Dockerfile", "1.22.0", "1.22.1"),
    edit("Run six replicas for the spring", "deploy/production.yaml", "replicas: 4", "replicas: 6"),
    edit("Give the pods more headroom", "deploy/production.yaml", "384Mi", "512Mi"),
    edit("Cap the size of a frame", API, "io.ReadAll(c.Request().Body)", "io.ReadAll(io.LimitReader(c.Request().Body, 4096))"),
    edit("Let the app cache the map briefly", API, "\treturn c.JSON(http.StatusOK, ids)", '\tc.Response().Header().Set("Cache-Control", "max-age=5")\n\treturn c.JSON(http.StatusOK, ids)'),
    edit("Fix rides started with no rider", API, "\tctx := c.Request().Context()\n", "\tif in.Rider == 0 {\n\t\treturn echo.ErrBadRequest\n\t}\n\tctx := c.Request().Context()\n"),
    edit("Wait a little longer for the card vault", PAY, "2 * time.Second", "2500 * time.Millisecond"),
    edit("Note the unit of the odometer", FRAME, "Odometer uint32", "Odometer uint32 // metres"),
    add("Add a table for parking zones", "migrations/0022_zones.sql", "CREATE TABLE parking_zones (id bigserial PRIMARY KEY, name text NOT NULL, area jsonb NOT NULL);\n"),
    add("Test frame decoding", "internal/telemetry/frame_test.go", 'package telemetry\n\nimport "testing"\n\nfunc TestDecode(t *testing.T) {\n\tif Decode(make([]byte, 13)) != (Reading{}) {\n\t\tt.Fatal("want an empty reading")\n\t}\n}\n'),
)  # fmt: skip
ECHO, ECHO_FILES = "github.com/labstack/echo/v4", "/go/pkg/mod/github.com/labstack/echo/v4@v4.11.4"
SERVING = f"""{ECHO}.(*Echo).add.func1
\t{ECHO_FILES}/echo.go:582
{ECHO}.(*Echo).ServeHTTP
\t{ECHO_FILES}/echo.go:669
net/http.serverHandler.ServeHTTP
\t/usr/local/go/src/net/http/server.go:3137
net/http.(*conn).serve
\t/usr/local/go/src/net/http/server.go:2039"""
GOROUTINE = f"""{ECHO}.(*Echo).add.func1({{0xc4e3d8, 0xc0002a6140}})
\t{ECHO_FILES}/echo.go:582 +0x4b
{ECHO}.(*Echo).ServeHTTP(0xc000148000, {{0xc43a10, 0xc0003380e0}}, 0xc000412360)
\t{ECHO_FILES}/echo.go:669 +0x399
net/http.(*conn).serve(0xc0001e2090, {{0xc44f28, 0xc000216cf0}})
\t/usr/local/go/src/net/http/server.go:2039 +0x6c8
created by net/http.(*Server).Serve in goroutine 1
\t/usr/local/go/src/net/http/server.go:3285 +0x4b4"""
HANDLER = "(0xc0001a4f60, {0xc4e3d8, 0xc0002a6140})"
PING, SHOW, STARTED = "/scooters/<id>/ping", "/scooters/<id>", "⇨ http server started on [::]:8080"


def request(method, uri, status, took="<#ms>"):
    return {"level": "info", "ts": "<#epoch>", "msg": "request", "method": method, "uri": uri, "status": status, "latency_ms": took}  # fmt: skip


def logged(handler, message, error, below=SERVING):
    """A zap error, whose trace is that of the logging call."""
    trace = f'@ handlers.go (*Server).{handler} | "{message}"\n{below}'
    return {"level": "error", "ts": "<#epoch>", "msg": message, "error": error, "stacktrace": trace.strip()}


def recovered(error, frames):
    """What Echo's Recover middleware logs."""
    message = f"""[PANIC RECOVER] runtime error: {error} goroutine <id> [running]:
{ECHO}/middleware.RecoverWithConfig.func1.1.1()
\t{ECHO_FILES}/middleware/recover.go:100 +0x150
panic({{0xb0c6a0?, 0xc00003c2a0?}})
\t/usr/local/go/src/runtime/panic.go:770 +0x132
{frames}
{GOROUTINE}
"""
    return {"time": "<iso>", "level": "-", "prefix": "echo", "file": "recover.go", "line": "120", "message": message}


SCOOTERS = Application(
    "scooters", "go", FILES, HARMLESS,
    startup=STARTED,
    usual={"ping": request("POST", PING, 204), "map": request("GET", "/scooters", 200), "show": request("GET", SHOW, 200), "start": request("POST", "/rides", 201)},
    noise=logged("Ping", "read frame", "unexpected EOF"),
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "go-write-under-read-lock-b", SCOOTERS, "Entries are deleted from a map under the lock that readers share.", 16,
        edit("Forget scooters whose battery has died", FLEET, "range f.last {\n", "range f.last {\n\t\tif r.Battery == 0 {\n\t\t\tdelete(f.last, id)\n\t\t\tcontinue\n\t\t}\n"),
        (
            f"""fatal error: concurrent map iteration and map write

goroutine <id> [running]:
@ fleet.go (*Fleet).Charged(0xc000118540) | range f.last
@ handlers.go (*Server).Available{HANDLER} | Charged()
{GOROUTINE}""",
            STARTED,
        ),
        decoys=(LAYOUT, edit("Explain the unlock queue", FLEET, "func (f *Fleet) Unlock(", "// Unlock queues a command for the modem gateway. It has nothing to do with mu.\nfunc (f *Fleet) Unlock(")),
        delay=90,
    ),
    Scenario(
        "go-transaction-left-open-b", SCOOTERS, "An early return leaves its transaction open, until the pool has no connection left.", 21,
        edit(
            "Stop two riders from taking one scooter", STORE,
            '\terr = s.Pool.QueryRow(ctx, "INSERT', """\ttx, err := s.Pool.Begin(ctx)
\tif err != nil {
\t\treturn 0, err
\t}
\tvar busy bool
\terr = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM rides WHERE scooter = $1 AND ended IS NULL) FROM scooters WHERE id = $1 FOR UPDATE", scooter).Scan(&busy)
\tif err != nil {
\t\ttx.Rollback(ctx)
\t\treturn 0, err
\t}
\tif busy {
\t\treturn 0, ErrBusy
\t}
\terr = tx.QueryRow(ctx, "INSERT""",
            "\treturn id, err\n", "\tif err != nil {\n\t\ttx.Rollback(ctx)\n\t\treturn 0, err\n\t}\n\treturn id, tx.Commit(ctx)\n",
        ),
        (
            logged("Show", "show scooter", "load scooter: context deadline exceeded"), request("GET", SHOW, 500, 3001),
            logged("Start", "start ride", "context deadline exceeded"), request("POST", "/rides", 500, 3000),
        ),
        decoys=(TAGS,), stops=("show", "start"), delay=330,
    ),
    Scenario(
        "go-column-under-select-star-b", SCOOTERS, "A migration adds a column to a table that is read with SELECT * into four fields.", 9,
        add("Track when each vehicle was last serviced", "migrations/0023_servicing.sql", "CREATE TABLE workshops (id bigserial PRIMARY KEY, city text NOT NULL);\nALTER TABLE scooters ADD COLUMN serviced_on date;\n"),
        (logged("Show", "show scooter", "load scooter: number of field descriptions must equal number of destinations, got 5 and 4"), request("GET", SHOW, 500)),
        decoys=(TAGS,), stops=("show",), delay=10,
    ),
    Scenario(
        "go-image-without-roots-b", SCOOTERS, "The new base image has no root certificates.", 27,
        edit("Ship a shell for debugging", "Dockerfile", "gcr.io/distroless/base-debian12", "debian:12-slim"),
        (
            logged("Start", "reserve deposit", 'Post "https://api.cardvault.example/v1/customers/<id>/holds": tls: failed to verify certificate: x509: certificate signed by unknown authority'),
            request("POST", "/rides", 502),
        ),
        decoys=(ACCEPT,), stops=("start",), delay=10,
    ),
    Scenario(
        "go-field-of-wrong-type-b", SCOOTERS, "A new field is declared as a number, and the provider sends it as a string.", 5,
        Commit("Tell riders how much was held on their card", {
            PAY: ('`json:"approved"`\n', '`json:"approved"`\n\tAmount   int64  `json:"amount"`\n'),
            API: ("StatusCreated, ride)", 'StatusCreated, echo.Map{"ride": ride, "deposit": hold.Amount})'),
        }),
        (logged("Start", "reserve deposit", "json: cannot unmarshal string into Go struct field Hold.amount of type int64"), request("POST", "/rides", 502)),
        decoys=(ACCEPT,), stops=("start",),
    ),
    Scenario(
        "go-cancelled-background-work-b", SCOOTERS, "Work moved to a goroutine keeps the request's context, which ends with the response.", 12,
        edit(
            "Answer the rider sooner", API,
            '\tif err := s.Fleet.Unlock(ctx, in.Scooter); err != nil {\n\t\ts.Log.Error("send unlock", zap.Error(err))\n\t\treturn echo.ErrInternalServerError\n\t}\n', "\tgo s.release(ctx, in.Scooter)\n",
            "func (s *Server) Start(", 'func (s *Server) release(ctx context.Context, scooter int64) {\n\tif err := s.Fleet.Unlock(ctx, scooter); err != nil {\n\t\ts.Log.Error("send unlock", zap.Error(err))\n\t}\n}\n\nfunc (s *Server) Start(',
            '\t"io"\n', '\t"context"\n\t"io"\n',
        ),
        (logged("release", "send unlock", "context canceled", below=""),),
        later=(edit("Say what release does", API, "func (s *Server) release(", "// release opens the scooter's lock.\nfunc (s *Server) release("),),
        decoys=(BATTERY,),
    ),
    Scenario(
        "go-new-firmware-b", SCOOTERS, "Scooters with new firmware send shorter frames, which the decoder never could read.", 14, None,
        (
            recovered("index out of range [3] with length 2", f"""encoding/binary.bigEndian.Uint32(...)
\t/usr/local/go/src/encoding/binary/binary.go:183
@ frame.go Decode({{0xc000288000, 0xb, 0x200}}) | frame[9:]
@ handlers.go (*Server).Ping{HANDLER} | telemetry.Decode("""),
            request("POST", PING, 500),
        ),
        decoys=(LAYOUT,), delay=270,
    ),
    Scenario(
        "go-redis-failover-b", SCOOTERS, "Redis failed over, and its address still leads to the old primary.", 23, None,
        (logged("Start", "send unlock", "READONLY You can't write against a read only replica."), request("POST", "/rides", 500)),
        decoys=(BATTERY, edit("Name the identifier of a new ride", API, "ride, err := s.Store", "rideID, err := s.Store", "StatusCreated, ride)", "StatusCreated, rideID)")),
        stops=("start",), delay=60,
    ),
)  # fmt: skip
