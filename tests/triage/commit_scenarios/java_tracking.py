# ruff: noqa: E501
"""A consumer of parcel scans: Kafka's client, Jackson and Logback."""

from .scenario import Application, Commit, Scenario, edit, files

LOOP, PARSER, JSON, CARRIERS = (f"src/main/java/com/acme/tracking/{name}.java" for name in ("ScanConsumer", "ScanParser", "Json", "Carriers"))  # fmt: skip
PROPERTIES = "src/main/resources/consumer.properties"
FILES = files("""
-- build.gradle --
plugins { id 'application' }
dependencies {
    implementation 'org.apache.kafka:kafka-clients:3.6.1'
    implementation 'com.fasterxml.jackson.core:jackson-databind:2.16.1'
    implementation 'ch.qos.logback:logback-classic:1.4.12'
}
application { applicationDefaultJvmArgs = ['-Xmx512m'] }
-- src/main/resources/consumer.properties --
bootstrap.servers=kafka:9092
group.id=tracking
enable.auto.commit=false
max.poll.records=100
max.poll.interval.ms=30000
request.timeout.ms=30000
-- src/main/java/com/acme/tracking/Json.java --
package com.acme.tracking;

import com.fasterxml.jackson.databind.*;

final class Json {
    static final ObjectMapper MAPPER = new ObjectMapper()
        .configure(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, false);
}
-- src/main/java/com/acme/tracking/ScanParser.java --
package com.acme.tracking;

import java.io.IOException;
import java.time.Instant;

final class ScanParser {
    record Message(String parcel, String carrier, String at) {}

    record Scan(String parcel, String carrier, Instant at) {}

    static Scan parse(String payload) throws IOException {
        Message message = Json.MAPPER.readValue(payload, Message.class);
        Instant at = Instant.parse(message.at());
        return new Scan(message.parcel(), message.carrier(), at);
    }
}
-- src/main/java/com/acme/tracking/Carriers.java --
package com.acme.tracking;

import java.net.URI;
import java.net.http.*;
import java.time.Duration;

final class Carriers {
    private final HttpClient http = HttpClient.newHttpClient();

    /** The signature's photo, of up to 2 MB. A call takes about 40 ms. */
    public byte[] proof(ScanParser.Scan scan) throws Exception {
        URI uri = URI.create("http://carriers/" + scan.carrier() + "/proof/" + scan.parcel());
        var request = HttpRequest.newBuilder(uri).timeout(Duration.ofSeconds(5)).build();
        return http.send(request, HttpResponse.BodyHandlers.ofByteArray()).body();
    }
}
-- src/main/java/com/acme/tracking/ScanConsumer.java --
package com.acme.tracking;

import java.time.Duration;
import java.util.function.BiConsumer;
import org.apache.kafka.clients.consumer.*;
import org.slf4j.*;

record ScanConsumer(Consumer<String, String> kafka, Carriers carriers, BiConsumer<ScanParser.Scan, byte[]> sink) implements Runnable {
    private static final Logger log = LoggerFactory.getLogger(ScanConsumer.class);

    public void run() {
        while (true) {
            try {
                var records = kafka.poll(Duration.ofMillis(500));
                for (var record : records) {
                    handle(record);
                }
                kafka.commitSync();
                log.info("Committed {} scans", records.count());
            } catch (Throwable e) {
                log.error("Batch failed", e);
            }
        }
    }

    private void handle(ConsumerRecord<String, String> record) {
        try {
            var scan = ScanParser.parse(record.value());
            sink.accept(scan, carriers.proof(scan));
            log.info("Stored scan of {} from {}", scan.parcel(), scan.carrier());
        } catch (Exception e) {
            log.error("Skipping offset {}", record.offset(), e);
        }
    }
}
""")
HARMLESS = (
    edit("Wake up less often when idle", LOOP, "ofMillis(500)", "ofSeconds(1)"),
    edit(
        "Bound the offset commit so shutdown cannot deadlock",
        LOOP,
        "commitSync()",
        "commitSync(Duration.ofSeconds(60))",
    ),
    edit(
        "Name the proof before storing it",
        LOOP,
        "sink.accept(scan, carriers.proof(scan));",
        "byte[] proof = carriers.proof(scan);\n            sink.accept(scan, proof);",
    ),
    edit("Rename payload to json", PARSER, "payload", "json"),
    edit(
        "Fix NPE on scans with no carrier",
        PARSER,
        "        return new Scan(message.parcel(), message.carrier(), at);",
        '        String carrier = message.carrier() == null ? "unknown" : message.carrier();\n        return new Scan(message.parcel(), carrier, at);',
    ),
    edit(
        "Describe the wire format",
        PARSER,
        "    record Message",
        "    /** As carriers send it. They add properties without notice. */\n    record Message",
    ),
    edit("Hide the constructor of Json", JSON, "final class Json {\n", "final class Json {\n    private Json() {}\n\n"),
    edit(
        "Identify ourselves to the carrier proxy",
        CARRIERS,
        "newBuilder(uri)",
        'newBuilder(uri).header("User-Agent", "tracking")',
    ),
    edit("Tolerate slow brokers during failover", PROPERTIES, "request.timeout.ms=30000", "request.timeout.ms=40000"),
    edit("Bump jackson-databind to 2.16.2", "build.gradle", "2.16.1", "2.16.2"),
    edit("Patch logback's denial of service", "build.gradle", "1.4.12", "1.4.14"),
)


def logged(level, message, logger="com.acme.tracking.ScanConsumer"):
    return f"<asctime> [scans-0] {level:<5} {logger} - {message}"


THREAD = "\tat java.base/java.lang.Thread.run(Thread.java:1583)"
HANDLING = f"@ ScanConsumer.java run | handle(\n{THREAD}"
PARSING = f"@ ScanConsumer.java handle | ScanParser.parse(\n{HANDLING}"
TRACKING = Application(
    "tracking", "java", FILES, HARMLESS,
    startup=logged("INFO", "Kafka version: 3.6.1", "o.a.kafka.common.utils.AppInfoParser"),
    usual={
        "northpost": logged("INFO", "Stored scan of P<id> from northpost"),
        "swiftship": logged("INFO", "Stored scan of P<id> from swiftship"),
        "commit": logged("INFO", "Committed <ms> scans"),
    },
    noise=logged("ERROR", f"""Skipping offset <id>
java.net.http.HttpTimeoutException: request timed out
\tat java.net.http/jdk.internal.net.http.HttpClientImpl.send(HttpClientImpl.java:950)
@ Carriers.java proof | http.send(
@ ScanConsumer.java handle | carriers.proof(
{HANDLING}"""),
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "java-strict-mapper", TRACKING, "The rebuilt mapper no longer ignores unknown properties.", 16,
        edit("Build the mapper with JsonMapper", JSON, "new ObjectMapper()\n        .configure(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, false);", "JsonMapper.builder()\n        .findAndAddModules()\n        .build();", "databind.*;\n", "databind.*;\nimport com.fasterxml.jackson.databind.json.JsonMapper;\n"),
        (logged("ERROR", f"""Skipping offset <id>
com.fasterxml.jackson.databind.exc.UnrecognizedPropertyException: Unrecognized field "depot" (class com.acme.tracking.ScanParser$Message), not marked as ignorable (3 known properties: "at", "carrier", "parcel"])
 at [Source: REDACTED (`StreamReadFeature.INCLUDE_SOURCE_IN_LOCATION` disabled); line: 1, column: 86] (through reference chain: com.acme.tracking.ScanParser$Message["depot"])
\tat com.fasterxml.jackson.databind.DeserializationContext.handleUnknownProperty(DeserializationContext.java:1153)
\tat com.fasterxml.jackson.databind.ObjectMapper.readValue(ObjectMapper.java:3814)
@ ScanParser.java parse | readValue(
{PARSING}"""),),
        stops=("northpost",), delay=10,
    ),
    Scenario(
        "java-batch-outlasts-poll", TRACKING, "A batch of 2,000 takes longer than the poll interval, so the consumer loses its partitions.", 8,
        edit("Catch up faster after a restart", PROPERTIES, "max.poll.records=100", "max.poll.records=2000"),
        (logged("ERROR", f"""Batch failed
org.apache.kafka.clients.consumer.CommitFailedException: Offset commit cannot be completed since the consumer is not part of an active group for auto partition assignment; it is likely that the consumer was kicked out of the group.
\tat org.apache.kafka.clients.consumer.internals.ConsumerCoordinator.sendOffsetCommitRequest(ConsumerCoordinator.java:1351)
\tat org.apache.kafka.clients.consumer.KafkaConsumer.commitSync(KafkaConsumer.java:1450)
@ ScanConsumer.java run | commitSync(
{THREAD}"""),
         "<asctime> [kafka-coordinator-heartbeat-thread | tracking] WARN  o.a.k.c.c.i.ConsumerCoordinator - [Consumer clientId=consumer-tracking-1, groupId=tracking] consumer poll timeout has expired. This means the time between subsequent calls to poll() was longer than the configured max.poll.interval.ms, which typically implies that the poll loop is spending too much time processing messages. You can address this either by increasing max.poll.interval.ms or by reducing the maximum size of batches returned in poll() with max.poll.records."),
        stops=("commit",), delay=80,
    ),
    Scenario(
        "java-unbounded-cache", TRACKING, "A cache of photos never evicts, and the heap runs out in other code.", 23,
        Commit("Avoid asking carriers twice for the same scan", {CARRIERS: (
            "import java.time.Duration;\n", "import java.time.Duration;\nimport java.util.*;\n",
            "newHttpClient();\n", "newHttpClient();\n    private final Map<ScanParser.Scan, byte[]> seen = new HashMap<>();\n",
            "        URI uri", "        if (seen.containsKey(scan)) {\n            return seen.get(scan);\n        }\n        URI uri",
            "return http.send(request, HttpResponse.BodyHandlers.ofByteArray()).body();", "byte[] photo = http.send(request, HttpResponse.BodyHandlers.ofByteArray()).body();\n        seen.put(scan, photo);\n        return photo;",
        )}),
        (logged("ERROR", f"""Batch failed
java.lang.OutOfMemoryError: Java heap space
\tat java.base/java.nio.HeapByteBuffer.<init>(HeapByteBuffer.java:71)
\tat java.base/java.nio.ByteBuffer.allocate(ByteBuffer.java:391)
\tat org.apache.kafka.common.network.NetworkReceive.readFrom(NetworkReceive.java:102)
\tat org.apache.kafka.clients.consumer.KafkaConsumer.poll(KafkaConsumer.java:1159)
@ ScanConsumer.java run | kafka.poll(
{THREAD}"""),),
        stops=("northpost", "swiftship", "commit", "noise"), delay=400,
    ),
    Scenario(
        "java-bad-upstream-dates", TRACKING, "One carrier began to send dates in another format.", 10, None,
        (logged("ERROR", f"""Skipping offset <id>
java.time.format.DateTimeParseException: Text '01/03/2026 03:01:<ms>' could not be parsed at index 0
\tat java.base/java.time.format.DateTimeFormatter.parseResolved0(DateTimeFormatter.java:2108)
\tat java.base/java.time.Instant.parse(Instant.java:399)
@ ScanParser.java parse | Instant.parse(
{PARSING}"""),),
        decoys=(edit("Use var for the scan time", PARSER, "Instant at = ", "var at = "),),
        stops=("swiftship",), delay=120,
    ),
)  # fmt: skip
