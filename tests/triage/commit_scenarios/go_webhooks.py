# ruff: noqa: E501
"""A worker that delivers webhooks: net/http, pgx and slog. It prints no stack traces."""

from .scenario import Application, Commit, Scenario, add, edit, files

SENDER, QUEUE = "deliver/sender.go", "deliver/queue.go"
FILES = files("""
-- go.mod --
module example.test/webhooks

go 1.22

require github.com/jackc/pgx/v5 v5.5.3
-- Dockerfile --
FROM golang:1.22.0 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -o /webhooks .

FROM gcr.io/distroless/static-debian12
COPY --from=build /webhooks /webhooks
ENTRYPOINT ["/webhooks"]
-- migrations/004_events.up.sql --
CREATE TABLE events (id bigserial PRIMARY KEY, tenant text, url text, body bytea, due timestamptz, sent boolean);
CREATE INDEX events_pending ON events (due) WHERE NOT sent;
CREATE INDEX events_tenant ON events (tenant);
-- deliver/queue.go --
package deliver

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
)

type Event struct {
	ID   int64
	URL  string
	Body []byte
}

// Due returns what waits to be sent. The table keeps 90 days of events.
func Due(ctx context.Context, db *pgx.Conn) ([]Event, error) {
	start := time.Now()
	rows, _ := db.Query(ctx, "SELECT id, url, body FROM events WHERE NOT sent AND due < now() ORDER BY due LIMIT 100")
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Event])
	if took := time.Since(start); took > time.Second {
		slog.Warn("slow query", "query", "due events", "duration_ms", took.Milliseconds())
	}
	return events, err
}
-- deliver/sender.go --
package deliver

import (
	"bytes"
	"fmt"
	"net/http"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConns: 50}}

func Send(event Event) error {
	req, err := http.NewRequest("POST", event.URL, bytes.NewReader(event.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("post event: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 300 {
		return fmt.Errorf("endpoint answered %d", resp.StatusCode)
	}
	return nil
}
-- main.go --
package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"example.test/webhooks/deliver"
	"github.com/jackc/pgx/v5"
)

func main() {
	ctx := context.Background()
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	slog.Info("worker started")
	for range time.Tick(time.Second) {
		events, err := deliver.Due(ctx, db)
		if err != nil {
			slog.Error("poll failed", "err", err)
		}
		for _, event := range events {
			if err := deliver.Send(event); err != nil {
				slog.Error("delivery failed", "event", event.ID, "err", err)
				continue
			}
			db.Exec(ctx, "UPDATE events SET sent = true WHERE id = $1", event.ID)
			slog.Info("delivered", "event", event.ID)
		}
	}
}
""")
HARMLESS = (
    edit(
        "Send the event's id in a header",
        SENDER,
        "\treq.Header.Set(",
        '\treq.Header.Set("X-Event-Id", fmt.Sprint(event.ID))\n\treq.Header.Set(',
    ),
    edit("Use the constant for POST", SENDER, '"POST"', "http.MethodPost"),
    edit(
        "Fix stalls on slow TLS handshakes",
        SENDER,
        "MaxIdleConns: 50",
        "MaxIdleConns: 50, TLSHandshakeTimeout: 10 * time.Second",
        '\t"net/http"\n',
        '\t"net/http"\n\t"time"\n',
    ),
    edit(
        "Say which step failed for a bad URL",
        SENDER,
        "\t\treturn err\n",
        '\t\treturn fmt.Errorf("build request: %w", err)\n',
    ),
    edit("Take 120 due events at a time", QUEUE, "LIMIT 100", "LIMIT 120"),
    edit(
        "Name the slow query threshold",
        QUEUE,
        "took > time.Second",
        "took > slow",
        "type Event",
        "const slow = time.Second\n\ntype Event",
    ),
    edit(
        "Do not panic when the database is away",
        "main.go",
        "\t\tpanic(err)\n",
        '\t\tslog.Error("connect failed", "err", err)\n\t\tos.Exit(1)\n',
    ),
    edit(
        "Stop swallowing errors when marking events",
        "main.go",
        'db.Exec(ctx, "UPDATE events SET sent = true WHERE id = $1", event.ID)',
        'if _, err := db.Exec(ctx, "UPDATE events SET sent = true WHERE id = $1", event.ID); err != nil {\n\t\t\t\tslog.Error("mark failed", "err", err)\n\t\t\t}',
    ),
    edit("Build with Go 1.22.1 for the crypto/x509 fix", "Dockerfile", "1.22.0", "1.22.1"),
    edit("Bump pgx to 5.5.4", "go.mod", "5.5.3", "5.5.4"),
    add(
        "Record how often an event was tried",
        "migrations/005_attempts.up.sql",
        "ALTER TABLE events ADD COLUMN attempts int;\n",
    ),
)


def failed(host, error):
    return f'<gotime> ERROR delivery failed event=<id> err="post event: Post \\"https://{host}/hooks\\": {error}"'


HOSTS = {"erp.example.com": "198.51.100.7", "shop.example.org": "203.0.113.40"}
WEBHOOKS = Application(
    "webhooks", "go", FILES, HARMLESS,
    startup="<gotime> INFO worker started",
    usual=dict.fromkeys(("first", "second", "third"), "<gotime> INFO delivered event=<id>"),
    noise='<gotime> ERROR delivery failed event=<id> err="endpoint answered 410"',
)  # fmt: skip
EVERYTHING = (*WEBHOOKS.usual, "noise")
SCENARIOS = (
    Scenario(
        "go-no-root-certificates", WEBHOOKS, "An image built from scratch has no root certificates.", 15,
        edit("Stop pulling a base image", "Dockerfile", "FROM gcr.io/distroless/static-debian12\n", "FROM scratch\nUSER 65532\n"),
        tuple(failed(host, "tls: failed to verify certificate: x509: certificate signed by unknown authority") for host in HOSTS),
        stops=EVERYTHING, delay=10,
    ),
    Scenario(
        "go-unclosed-body", WEBHOOKS, "The body of a successful answer is never closed, so sockets run out.", 10,
        edit("Show why an endpoint refused an event", SENDER, "\tdefer resp.Body.Close()\n\tif resp.StatusCode >= 300 {\n", '\tif resp.StatusCode >= 300 {\n\t\tdefer resp.Body.Close()\n\t\treason, _ := io.ReadAll(io.LimitReader(resp.Body, 200))\n\t\tslog.Debug("refused", "event", event.ID, "reason", reason)\n', '\t"fmt"\n', '\t"fmt"\n\t"io"\n\t"log/slog"\n'),
        tuple(failed(host, f"dial tcp {address}:443: socket: too many open files") for host, address in HOSTS.items()),
        stops=EVERYTHING, delay=380,
    ),
    Scenario(
        "go-dropped-index", WEBHOOKS, "The query for due events cannot use the index that replaced its own.", 30,
        Commit("Consolidate indexes", {"migrations/006_consolidate.up.sql": "CREATE INDEX events_tenant_due ON events (tenant, due);\nDROP INDEX events_tenant;\nDROP INDEX events_pending;\n"}),
        ('<gotime> WARN slow query query="due events" duration_ms=<slow>',),
        stops=("second", "third"), delay=10,
    ),
)  # fmt: skip
