# ruff: noqa: E501
"""An invoicing API: Spring Boot, JDBC, HikariCP and Flyway."""

from .scenario import Application, Scenario, add, edit, files

CONTROLLER, SERVICE, STORE, TAX = (f"src/main/java/com/acme/billing/{name}.java" for name in ("InvoiceController", "InvoiceService", "InvoiceStore", "TaxClient"))  # fmt: skip
PROPERTIES, MIGRATIONS = "src/main/resources/application.properties", "src/main/resources/db/migration"
FILES = files(f"""
-- build.gradle --
plugins {{
    id 'java'
    id 'org.springframework.boot' version '3.2.2'
    id 'io.spring.dependency-management' version '1.1.4'
}}
dependencies {{
    implementation 'org.springframework.boot:spring-boot-starter-web'
    implementation 'org.springframework.boot:spring-boot-starter-jdbc'
    implementation 'org.flywaydb:flyway-core'
    runtimeOnly 'org.postgresql:postgresql:42.7.1'
}}
-- {PROPERTIES} --
spring.datasource.url=jdbc:postgresql://billing-db/billing
spring.datasource.hikari.maximum-pool-size=20
spring.datasource.hikari.max-lifetime=1800000
server.shutdown=immediate
-- {MIGRATIONS}/V7__invoices.sql --
CREATE TABLE invoices (id bigserial PRIMARY KEY, account text NOT NULL, cents bigint NOT NULL, paid boolean DEFAULT false);
""") | files("""
-- src/main/java/com/acme/billing/InvoiceController.java --
package com.acme.billing;

import java.sql.SQLException;
import java.util.List;
import org.springframework.web.bind.annotation.*;

@RestController
public record InvoiceController(InvoiceService service, InvoiceStore store) {
    @PostMapping("/accounts/{account}/invoices")
    public long create(@PathVariable String account, @RequestBody List<InvoiceService.Line> lines) throws SQLException {
        return service.issue(account, lines);
    }

    @PostMapping("/invoices/{id}/paid")
    public void paid(@PathVariable long id) throws SQLException {
        store.markPaid(id);
    }
}
-- src/main/java/com/acme/billing/InvoiceService.java --
package com.acme.billing;

import java.sql.SQLException;
import java.util.*;
import org.springframework.stereotype.Service;

@Service
public record InvoiceService(InvoiceStore store, TaxClient tax) {
    public record Line(String sku, long cents) {}

    public long issue(String account, List<Line> lines) throws SQLException {
        long net = 0;
        for (long cents : bySku(lines).values()) {
            net += cents;
        }
        double rate = tax.rateFor(account);
        return store.insert(account, Math.round(net * (1 + rate)));
    }

    private Map<String, Long> bySku(List<Line> lines) {
        Map<String, Long> totals = new HashMap<>();
        for (Line line : lines) {
            totals.merge(line.sku(), line.cents(), Long::sum);
        }
        return totals;
    }
}
-- src/main/java/com/acme/billing/InvoiceStore.java --
package com.acme.billing;

import java.sql.*;
import javax.sql.DataSource;
import org.springframework.stereotype.Component;

@Component
public record InvoiceStore(DataSource pool) {
    public long insert(String account, long cents) throws SQLException {
        try (Connection db = pool.getConnection()) {
            var insert = db.prepareStatement("INSERT INTO invoices (account, cents) VALUES (?, ?) RETURNING id");
            insert.setString(1, account);
            insert.setLong(2, cents);
            ResultSet row = insert.executeQuery();
            row.next();
            return row.getLong(1);
        }
    }

    public void markPaid(long id) throws SQLException {
        try (Connection connection = pool.getConnection()) {
            var update = connection.prepareStatement("UPDATE invoices SET paid = true WHERE id = ?");
            update.setLong(1, id);
            update.executeUpdate();
        }
    }
}
-- src/main/java/com/acme/billing/TaxClient.java --
package com.acme.billing;

import org.springframework.stereotype.Component;
import org.springframework.web.client.RestTemplate;

@Component
public class TaxClient {
    private final RestTemplate http = new RestTemplate();

    public double rateFor(String account) {
        String url = "https://tax.example.test/v2/rates/{account}";
        return http.getForObject(url, Double.class, account);
    }
}
""")  # fmt: skip
HARMLESS = (
    edit(
        "Sum invoice lines with a stream",
        SERVICE,
        "long net = 0;\n        for (long cents : bySku(lines).values()) {\n            net += cents;\n        }",
        "long net = bySku(lines).values().stream().mapToLong(Long::longValue).sum();",
    ),
    edit(
        "Make the rounding of money explicit",
        SERVICE,
        "return store.insert(account, Math.round(net * (1 + rate)));",
        "long gross = Math.round(net * (1 + rate));\n        return store.insert(account, gross);",
    ),
    edit(
        "Note that duplicate SKUs are allowed",
        SERVICE,
        "    public record Line",
        "    /** An invoice may have several lines of one SKU. */\n    public record Line",
    ),
    edit("Read the new id by name", STORE, "row.getLong(1)", 'row.getLong("id")'),
    edit(
        "Fix inserts that could hang forever",
        STORE,
        "            insert.setString",
        "            insert.setQueryTimeout(30);\n            insert.setString",
    ),
    edit(
        "Answer 204 when an invoice is paid",
        CONTROLLER,
        '    @PostMapping("/invoices',
        '    @ResponseStatus(org.springframework.http.HttpStatus.NO_CONTENT)\n    @PostMapping("/invoices',
    ),
    edit(
        "Extract the tax service's URL",
        TAX,
        '        String url = "https://tax.example.test/v2/rates/{account}";\n',
        "",
        "(url,",
        "(RATES,",
        "    private final",
        '    private static final String RATES = "https://tax.example.test/v2/rates/{account}";\n    private final',
    ),
    edit("Retire database connections before the proxy does", PROPERTIES, "1800000", "1500000"),
    edit("Stop dropping requests on shutdown", PROPERTIES, "immediate", "graceful"),
    edit("Upgrade the Postgres driver for CVE-2024-1597", "build.gradle", "42.7.1", "42.7.2"),
    add(
        "Add a column for invoice notes", f"{MIGRATIONS}/V8__notes.sql", "ALTER TABLE invoices ADD COLUMN note text;\n"
    ),
)


def info(logger, message):
    return f"<iso>  INFO 1 --- [nio-8080-exec-3] {logger:<40} : {message}"


def access(path, status):
    return f'10.2.0.9 - - [<clf>] "POST {path} HTTP/1.1" {status} <ms>'


def thrown(error, frames):
    return f"""<iso> ERROR 1 --- [nio-8080-exec-7] o.a.c.c.C.[.[.[/].[dispatcherServlet]    : Servlet.service() for servlet [dispatcherServlet] in context with path [] threw exception

{error}
{frames}
@ InvoiceController.java create | service.issue(
\tat java.base/java.lang.reflect.Method.invoke(Method.java:580)
\tat org.springframework.web.method.support.InvocableHandlerMethod.doInvoke(InvocableHandlerMethod.java:261)
\tat org.springframework.web.servlet.DispatcherServlet.doDispatch(DispatcherServlet.java:1089)
\tat java.base/java.lang.Thread.run(Thread.java:1583)"""


CREATE, PAY = "/accounts/A<id>/invoices", "/invoices/<id>/paid"
BILLING = Application(
    "billing", "java", FILES, HARMLESS,
    startup=info("o.s.b.w.embedded.tomcat.TomcatWebServer", "Tomcat started on port 8080 (http) with context path ''"),
    usual={"create": access(CREATE, 200), "health": '10.2.0.1 - - [<clf>] "GET /actuator/health HTTP/1.1" 200 15'},
    noise=thrown("org.springframework.web.client.HttpClientErrorException$NotFound: 404 Not Found: [no body]", """\tat org.springframework.web.client.RestTemplate.getForObject(RestTemplate.java:422)
@ TaxClient.java rateFor | getForObject(
@ InvoiceService.java issue | rateFor("""),
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "java-duplicate-key", BILLING, "Collectors.toMap throws on a repeated key, where the loop added up.", 11,
        edit("Tidy InvoiceService", SERVICE, "Map<String, Long> totals = new HashMap<>();\n        for (Line line : lines) {\n            totals.merge(line.sku(), line.cents(), Long::sum);\n        }\n        return totals;", "return lines.stream().collect(Collectors.toMap(Line::sku, Line::cents));", "import java.util.*;\n", "import java.util.*;\nimport java.util.stream.Collectors;\n"),
        (thrown("java.lang.IllegalStateException: Duplicate key SEAT-<ms> (attempted merging values 1200 and 1200)", """\tat java.base/java.util.stream.Collectors.duplicateKeyException(Collectors.java:135)
\tat java.base/java.util.stream.Collectors.lambda$uniqKeysMapAccumulator$1(Collectors.java:182)
\tat java.base/java.util.stream.ReferencePipeline.collect(ReferencePipeline.java:682)
@ InvoiceService.java bySku | toMap(
@ InvoiceService.java issue | bySku("""), access(CREATE, 500)),
    ),
    Scenario(
        "java-connection-leak", BILLING, "An early return leaks a connection, and other requests find the pool empty.", 19,
        edit("Make payment callbacks idempotent", STORE, """try (Connection connection = pool.getConnection()) {
            var update = connection.prepareStatement("UPDATE invoices SET paid = true WHERE id = ?");
            update.setLong(1, id);
            update.executeUpdate();
        }""", """Connection connection = pool.getConnection();
        var update = connection.prepareStatement("UPDATE invoices SET paid = true WHERE id = ? AND NOT paid");
        update.setLong(1, id);
        if (update.executeUpdate() == 0) {
            return;
        }
        connection.close();"""),
        (thrown("java.sql.SQLTransientConnectionException: HikariPool-1 - Connection is not available, request timed out after 300<ms>ms.", """\tat com.zaxxer.hikari.pool.HikariPool.createTimeoutException(HikariPool.java:696)
\tat com.zaxxer.hikari.pool.HikariPool.getConnection(HikariPool.java:181)
\tat com.zaxxer.hikari.HikariDataSource.getConnection(HikariDataSource.java:128)
@ InvoiceStore.java insert | getConnection(
@ InvoiceService.java issue | store.insert("""), access(CREATE, 500), access(PAY, 500)),
        stops=("create",), delay=280,
    ),
    Scenario(
        "java-required-column", BILLING, "A migration adds a required column that no insert fills.", 26,
        add("Prepare invoices for billing in Europe", f"{MIGRATIONS}/V9__europe.sql", "ALTER TABLE invoices ADD COLUMN currency char(3);\nUPDATE invoices SET currency = 'USD';\nALTER TABLE invoices ALTER COLUMN currency SET NOT NULL;\n"),
        (thrown("""org.postgresql.util.PSQLException: ERROR: null value in column "currency" of relation "invoices" violates not-null constraint
  Detail: Failing row contains (<port>, A<id>, <slow>, f, null, null).""", """\tat org.postgresql.core.v3.QueryExecutorImpl.receiveErrorResponse(QueryExecutorImpl.java:2725)
\tat org.postgresql.jdbc.PgPreparedStatement.executeQuery(PgPreparedStatement.java:137)
\tat com.zaxxer.hikari.pool.HikariProxyPreparedStatement.executeQuery(HikariProxyPreparedStatement.java)
@ InvoiceStore.java insert | executeQuery(
@ InvoiceService.java issue | store.insert("""), access(CREATE, 500)),
        stops=("create",), delay=10,
    ),
    Scenario(
        "java-expired-certificate", BILLING, "The tax service's certificate expired at 03:03.", 15, None,
        (thrown('org.springframework.web.client.ResourceAccessException: I/O error on GET request for "https://tax.example.test/v2/rates/A<id>": PKIX path validation failed: java.security.cert.CertPathValidatorException: validity check failed', """\tat org.springframework.web.client.RestTemplate.createResourceAccessException(RestTemplate.java:915)
\tat org.springframework.web.client.RestTemplate.getForObject(RestTemplate.java:422)
@ TaxClient.java rateFor | getForObject(
@ InvoiceService.java issue | rateFor(""") + """
Caused by: java.security.cert.CertificateExpiredException: NotAfter: Sun Mar 01 03:03:00 UTC 2026
\tat java.base/sun.security.x509.CertificateValidity.valid(CertificateValidity.java:182)
\t... 61 common frames omitted""", access(CREATE, 500)),
        stops=("create", "noise"), delay=180,
    ),
)  # fmt: skip
