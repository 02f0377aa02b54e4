# ruff: noqa: E501
"""Paying for street parking: Spring Boot 3.2 and Postgres on Java 17."""

from .scenario import Application, Commit, Scenario, add, edit, files

ROOT = "src/main/java/com/acme/parking"
API, STAYS, STORE, TARIFFS, CARDS, PERMITS = (
    f"{ROOT}/{name}.java" for name in ("ParkingController", "Stays", "StayStore", "Tariffs", "Cards", "Permits")
)
YAML = "src/main/resources/application.yml"
FILES = files("""
-- build.gradle --
plugins {
    id 'java'
    id 'org.springframework.boot' version '3.2.5'
    id 'io.spring.dependency-management' version '1.1.4'
}

dependencyManagement {
    dependencies {
        dependency 'commons-io:commons-io:2.11.0'
    }
}

dependencies {
    implementation 'org.springframework.boot:spring-boot-starter-web'
    implementation 'org.springframework.boot:spring-boot-starter-jdbc'
    implementation 'org.apache.commons:commons-csv:1.10.0'
    runtimeOnly 'org.postgresql:postgresql:42.7.3'
    testImplementation 'org.assertj:assertj-core:3.25.3'
}
-- src/main/resources/application.yml --
server:
  shutdown: graceful
spring:
  datasource:
    url: ${DATABASE_URL}
    hikari:
      maximum-pool-size: 10
acquirer:
  url: https://pay.cardgate.example
  patience: 8s
-- src/main/java/com/acme/parking/Stay.java --
package com.acme.parking;

import java.time.Instant;

public record Stay(long id, String zone, Instant ends, boolean refunded) {}
-- src/main/java/com/acme/parking/ParkingController.java --
package com.acme.parking;

import java.io.IOException;
import java.util.List;
import org.springframework.web.bind.annotation.*;

@RestController
public record ParkingController(Stays stays, Tariffs tariffs, Cards cards, Permits permits) {
    @GetMapping("/quote")
    public int quote(@RequestParam String zone, @RequestParam int minutes) {
        return tariffs.price(zone, minutes);
    }

    @PostMapping("/payments")
    public String pay(@RequestParam String token, @RequestParam long stay) {
        return cards.charge(token, stay);
    }

    @GetMapping("/plates/{plate}/stays")
    public List<Stay> history(@PathVariable String plate) {
        return stays.recent(plate);
    }

    @PostMapping("/permits")
    public List<String> upload(@RequestBody String body) throws IOException {
        return permits.read(body);
    }
}
-- src/main/java/com/acme/parking/Stays.java --
package com.acme.parking;

import java.util.*;
import org.springframework.stereotype.Service;

@Service
public record Stays(StayStore store) {
    private static final int SHOWN = 20;

    public List<Stay> recent(String plate) {
        List<Stay> found = store.byPlate(plate);
        found.sort(Comparator.comparing(Stay::ends).reversed());
        return found.subList(0, Math.min(SHOWN, found.size()));
    }
}
-- src/main/java/com/acme/parking/StayStore.java --
package com.acme.parking;

import java.util.*;
import org.springframework.jdbc.core.*;
import org.springframework.stereotype.Component;

@Component
public record StayStore(JdbcTemplate jdbc) {
    public List<Stay> byPlate(String plate) {
        String sql = "SELECT id, zone, ends, refunded FROM stays WHERE plate = ?";
        return jdbc.query(sql, new DataClassRowMapper<>(Stay.class), plate);
    }
}
-- src/main/java/com/acme/parking/Zones.java --
package com.acme.parking;

public final class Zones {
    public static String code(String typed) {
        return typed.trim().toUpperCase();
    }
}
-- src/main/java/com/acme/parking/Tariffs.java --
package com.acme.parking;

import java.util.*;
import org.springframework.stereotype.Component;

@Component
public class Tariffs {
    private static final int DAILY_CAP = 2400;
    private final Map<String, Integer> hourly = Map.of("A-1", 400, "A-2", 320, "B-1", 180, "PARK", 100);

    public int price(String zone, int minutes) {
        int rate = hourly.get(Zones.code(zone));
        int cents = rate * minutes / 60;
        return Math.min(cents, DAILY_CAP);
    }
}
-- src/main/java/com/acme/parking/Cards.java --
package com.acme.parking;

import java.time.Duration;
import java.util.Map;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.web.client.RestTemplateBuilder;
import org.springframework.http.client.SimpleClientHttpRequestFactory;
import org.springframework.stereotype.Component;
import org.springframework.web.client.RestTemplate;

@Component
public class Cards {
    private final RestTemplate http;

    Cards(RestTemplateBuilder builder, @Value("${acquirer.url}") String url, @Value("${acquirer.patience}") Duration patience) {
        http = builder.requestFactory(SimpleClientHttpRequestFactory.class).rootUri(url).setReadTimeout(patience).build();
    }

    public String charge(String token, long stay) {
        var body = Map.of("token", token, "reference", stay);
        return http.postForObject("/v1/charges", body, String.class);
    }
}
-- src/main/java/com/acme/parking/Permits.java --
package com.acme.parking;

import java.io.*;
import java.util.*;
import org.apache.commons.csv.*;
import org.springframework.stereotype.Component;

@Component
public class Permits {
    public List<String> read(String body) throws IOException {
        List<String> plates = new ArrayList<>();
        for (CSVRecord row : CSVFormat.DEFAULT.parse(new StringReader(body))) {
            plates.add(row.get(0));
        }
        return plates;
    }
}
""")

SHOWN = edit("Show thirty stays in the history", STAYS, "SHOWN = 20", "SHOWN = 30")
TIES = edit("Break ties in the history by id", STAYS, "(Stay::ends)", "(Stay::ends).thenComparingLong(Stay::id)")
ROUND = edit("Round prices to the nearest cent", TARIFFS, "rate * minutes / 60", "(rate * minutes + 30) / 60")
CAP = edit("Apply the council's new daily cap", TARIFFS, "CAP = 2400", "CAP = 2600")
BODY = edit("Rename the charge payload", CARDS, "var body", "var payload", ", body, ", ", payload, ")
STRIP = edit("Strip spaces around uploaded plates", PERMITS, "row.get(0)", "row.get(0).strip()")
DRIVER = edit("Bump the Postgres driver to 42.7.4", "build.gradle", "42.7.3", "42.7.4")
POOL = edit("Raise the connection pool to 14", YAML, "pool-size: 10", "pool-size: 14")
HARMLESS = (
    edit("Bump AssertJ to 3.26.3", "build.gradle", "3.25.3", "3.26.3"),
    edit("Compress responses", YAML, "server:\n", "server:\n  compression:\n    enabled: true\n"),
    edit("Quote one hour by default", API, "@RequestParam int minutes", '@RequestParam(defaultValue = "60") int minutes'),
    edit("Add a ping for the load balancer", API, '    @GetMapping("/quote")', '    @GetMapping("/ping")\n    public String ping() {\n        return "ok";\n    }\n\n    @GetMapping("/quote")'),
    edit("Fix slow history: look back one year only", STORE, "plate = ?", "plate = ? AND ends > now() - interval '1 year'"),
    edit("Add the harbour zone", TARIFFS, '"PARK", 100', '"PARK", 100, "DOCK", 150'),
    edit("Explain what a stay is", f"{ROOT}/Stay.java", "public record", "/** Paid time in one zone. The end is never null. */\npublic record"),
    add("Index stays by plate", "db/V7__stays_plate.sql", "CREATE INDEX CONCURRENTLY stays_plate ON stays (plate);\n"),
    add("Short timeouts in tests", "src/test/resources/application.yml", "acquirer:\n  url: http://localhost:9099\n  patience: 200ms\n"),
)  # fmt: skip


def log(level, logger, text):
    return f"<iso> {level:>5} 1 --- [nio-8080-exec-4] {logger:<40} : {text}"


def access(request, status):
    return f'10.8.1.4 - - [<clf>] "{request} HTTP/1.1" {status} 131'


def at(*frames):
    return "\n".join(f"\tat {frame}" for frame in frames)


SPRING = at(
    "java.base/jdk.internal.reflect.NativeMethodAccessorImpl.invoke0(Native Method)",
    "java.base/jdk.internal.reflect.NativeMethodAccessorImpl.invoke(NativeMethodAccessorImpl.java:77)",
    "java.base/jdk.internal.reflect.DelegatingMethodAccessorImpl.invoke(DelegatingMethodAccessorImpl.java:43)",
    "java.base/java.lang.reflect.Method.invoke(Method.java:568)",
    "org.springframework.web.method.support.InvocableHandlerMethod.doInvoke(InvocableHandlerMethod.java:255)",
    "org.springframework.web.servlet.DispatcherServlet.doDispatch(DispatcherServlet.java:1089)",
    "org.apache.catalina.core.StandardWrapperValve.invoke(StandardWrapperValve.java:167)",
    "org.apache.tomcat.util.threads.TaskThread$WrappingRunnable.run(TaskThread.java:63)",
    "java.base/java.lang.Thread.run(Thread.java:840)",
)
CHARGE = "\n".join(
    (
        at(
            "org.springframework.web.client.RestTemplate.doExecute(RestTemplate.java:889)",
            "org.springframework.web.client.RestTemplate.execute(RestTemplate.java:790)",
            "org.springframework.web.client.RestTemplate.postForObject(RestTemplate.java:507)",
        ),
        "@ Cards.java charge | postForObject",
        "@ ParkingController.java pay | cards.charge",
    )
)
NO_ANSWER = 'Request processing failed: org.springframework.web.client.ResourceAccessException: I/O error on POST request for "https://pay.cardgate.example/v1/charges": '
QUOTE, PAY = "GET /quote?zone=A-1&minutes=<ms>", "POST /payments"
HISTORY, UPLOAD = "GET /plates/KX<id>/stays", "POST /permits"


def failure(request, error, *frames, wrapped=None):
    """Tomcat names the exception that reached it, and prints the trace of its root cause."""
    wrapped = wrapped or f"Request processing failed: {error}"
    head = f"Servlet.service() for servlet [dispatcherServlet] in context with path [] threw exception [{wrapped}] with root cause"
    line = log("ERROR", "o.a.c.c.C.[.[.[/].[dispatcherServlet]", head)
    return "\n".join((line, "", error, *frames, SPRING)), access(request, 500)


APP = Application(
    "parking", "java", FILES, HARMLESS,
    startup="<iso>  INFO 1 --- [           main] o.s.b.w.embedded.tomcat.TomcatWebServer  : Tomcat started on port 8080 (http) with context path ''",
    usual={
        "quote": access(QUOTE, 200),
        "park": access("GET /quote?zone=PARK&minutes=<ms>", 200),
        "pay": access(PAY, 200),
        "history": access(HISTORY, 200),
        "upload": access(UPLOAD, 200),
    },
    noise=log("WARN", ".w.s.m.s.DefaultHandlerExceptionResolver", "Resolved [org.springframework.web.bind.MissingServletRequestParameterException: Required request parameter 'token' for method parameter type String is not present]"),
)  # fmt: skip

SCENARIOS = (
    Scenario(
        "parking-zone-without-dash-c", APP, "Zone codes lose their dashes, but the keys of the tariffs keep them.", 18,
        edit("Forgive stray characters from the keypad", f"{ROOT}/Zones.java", "typed.trim()", 'typed.replaceAll("[^A-Za-z0-9]", "")'),
        failure(
            QUOTE, 'java.lang.NullPointerException: Cannot invoke "java.lang.Integer.intValue()" because the return value of "java.util.Map.get(Object)" is null',
            "@ Tariffs.java price | hourly.get", "@ ParkingController.java quote | tariffs.price",
        ),
        decoys=(ROUND, CAP), stops=("quote",),
    ),
    Scenario(
        "parking-removal-while-iterating-c", APP, "Items are removed from a list inside a loop over it.", 7,
        edit(
            "Leave refunded stays out of the history", STAYS, "        found.sort(",
            "        for (Stay stay : found) {\n            if (stay.refunded()) {\n                found.remove(stay);\n            }\n        }\n        found.sort(",
        ),
        failure(
            HISTORY, "java.util.ConcurrentModificationException: null",
            at("java.base/java.util.ArrayList$Itr.checkForComodification(ArrayList.java:1013)", "java.base/java.util.ArrayList$Itr.next(ArrayList.java:967)"),
            "@ Stays.java recent | for (Stay stay", "@ ParkingController.java history | stays.recent",
            wrapped="Request processing failed: java.util.ConcurrentModificationException",
        ),
        decoys=(SHOWN,), delay=50,
    ),
    Scenario(
        "parking-duration-without-unit-c", APP, "A duration loses its unit, and so is read as milliseconds.", 13,
        edit("Let operators tune the acquirer from the environment", YAML, "url: https://pay.cardgate.example", "url: ${ACQUIRER_URL:https://pay.cardgate.example}", "patience: 8s", "patience: ${ACQUIRER_PATIENCE:8}"),
        failure(
            PAY, "java.net.SocketTimeoutException: Read timed out",
            at(
                "java.base/sun.nio.ch.NioSocketImpl.timedRead(NioSocketImpl.java:288)",
                "java.base/java.net.Socket$SocketInputStream.read(Socket.java:966)",
                "java.base/sun.security.ssl.SSLSocketInputRecord.read(SSLSocketInputRecord.java:484)",
                "java.base/sun.net.www.protocol.https.HttpsURLConnectionImpl.connect(HttpsURLConnectionImpl.java:142)",
                "org.springframework.http.client.SimpleClientHttpRequest.executeInternal(SimpleClientHttpRequest.java:79)",
            ),
            CHARGE, wrapped=NO_ANSWER + "Read timed out",
        ),
        decoys=(BODY, POOL), stops=("pay",),
    ),
    Scenario(
        "parking-csv-needs-newer-io-c", APP, "A newer commons-csv needs a class that the pinned commons-io lacks.", 25,
        edit("Bump commons-csv to 1.12.0", "build.gradle", "commons-csv:1.10.0", "commons-csv:1.12.0"),
        failure(
            UPLOAD, "java.lang.ClassNotFoundException: org.apache.commons.io.input.UnsynchronizedBufferedReader",
            at(
                "java.base/java.net.URLClassLoader.findClass(URLClassLoader.java:445)",
                "java.base/java.lang.ClassLoader.loadClass(ClassLoader.java:592)",
                "org.springframework.boot.loader.launch.LaunchedClassLoader.loadClass(LaunchedClassLoader.java:91)",
                "java.base/java.lang.ClassLoader.defineClass1(Native Method)",
                "java.base/java.lang.ClassLoader.loadClass(ClassLoader.java:525)",
                "org.apache.commons.csv.CSVParser.<init>(CSVParser.java:444)",
                "org.apache.commons.csv.CSVParser.<init>(CSVParser.java:411)",
                "org.apache.commons.csv.CSVFormat.parse(CSVFormat.java:2060)",
            ),
            "@ Permits.java read | DEFAULT.parse", "@ ParkingController.java upload | permits.read",
            wrapped="Handler dispatch failed: java.lang.NoClassDefFoundError: org/apache/commons/io/input/UnsynchronizedBufferedReader",
        ),
        decoys=(STRIP, DRIVER, CAP), stops=("upload",), delay=90,
    ),
    Scenario(
        "parking-immutable-list-c", APP, "The store now returns an immutable list, which its caller sorts.", 11,
        Commit("Hide the wardens' training zone", {
            STORE: ("(Stay.class), plate);", '(Stay.class), plate).stream()\n            .filter(stay -> !stay.zone().equals("TRAINING"))\n            .toList();'),
            "docs/zones.md": "# Zones\n\nStays in TRAINING are made by wardens, and drivers do not see them.\n",
        }),
        failure(
            HISTORY, "java.lang.UnsupportedOperationException: null",
            at("java.base/java.util.ImmutableCollections.uoe(ImmutableCollections.java:142)", "java.base/java.util.ImmutableCollections$AbstractImmutableList.sort(ImmutableCollections.java:261)"),
            "@ Stays.java recent | found.sort", "@ ParkingController.java history | stays.recent",
            wrapped="Request processing failed: java.lang.UnsupportedOperationException",
        ),
        decoys=(TIES,), stops=("history",),
    ),
    Scenario(
        "parking-acquirer-certificate-c", APP, "The card acquirer's certificate expired.", 10, None,
        failure(
            PAY, "java.security.cert.CertificateExpiredException: NotAfter: Sun Mar 01 03:02:00 UTC 2026",
            at(
                "java.base/sun.security.x509.CertificateValidity.valid(CertificateValidity.java:277)",
                "java.base/sun.security.provider.certpath.BasicChecker.verifyValidity(BasicChecker.java:190)",
                "java.base/sun.security.validator.PKIXValidator.doValidate(PKIXValidator.java:364)",
                "java.base/sun.security.ssl.SSLSocketImpl.startHandshake(SSLSocketImpl.java:455)",
                "org.springframework.http.client.SimpleClientHttpRequest.executeInternal(SimpleClientHttpRequest.java:79)",
            ),
            CHARGE, wrapped=NO_ANSWER + "PKIX path validation failed: java.security.cert.CertPathValidatorException: validity check failed",
        ),
        decoys=(BODY, POOL), stops=("pay",), delay=120,
    ),
)  # fmt: skip
