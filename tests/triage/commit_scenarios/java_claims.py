# ruff: noqa: E501
"""Insurance claims: Quarkus, Hibernate, Flyway and Apache POI."""

from .scenario import Application, Commit, Scenario, add, edit, files

ROOT, MIGRATIONS = "src/main/java/com/acme/claims", "src/main/resources/db/migration"
RESOURCE, SERVICE, CLAIMS, COVERS, INVOICES, PHOTOS = (
    f"{ROOT}/{name}.java"
    for name in ("ClaimResource", "ClaimService", "ClaimRepository", "CoverRepository", "InvoiceReader", "PhotoStore")
)
PROPERTIES = "src/main/resources/application.properties"
FILES = files("""
-- pom.xml --
<project>
  <groupId>com.acme</groupId>
  <artifactId>claims</artifactId>
  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <quarkus.platform.version>3.8.2</quarkus.platform.version>
  </properties>
  <dependencies>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-resteasy-reactive-jackson</artifactId></dependency>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-rest-client-reactive</artifactId></dependency>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-hibernate-orm-panache</artifactId></dependency>
    <dependency><groupId>io.quarkus</groupId><artifactId>quarkus-flyway</artifactId></dependency>
    <dependency><groupId>org.apache.poi</groupId><artifactId>poi-ooxml</artifactId><version>5.2.5</version></dependency>
    <dependency><groupId>commons-io</groupId><artifactId>commons-io</artifactId><version>2.15.1</version></dependency>
    <dependency><groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.13.0</version></dependency>
    <dependency><groupId>org.assertj</groupId><artifactId>assertj-core</artifactId><version>3.24.2</version><scope>test</scope></dependency>
  </dependencies>
</project>
-- src/main/resources/application.properties --
quarkus.http.access-log.enabled=true
quarkus.http.limits.max-body-size=20M
quarkus.datasource.jdbc.max-size=20
quarkus.flyway.migrate-at-start=true
quarkus.rest-client.fraud.url=http://fraud:8080
quarkus.rest-client.fraud.read-timeout=5000
quarkus.transaction-manager.default-transaction-timeout=60
quarkus.shutdown.timeout=20
-- src/main/resources/db/migration/V14__claims.sql --
CREATE TABLE claim (id bigserial PRIMARY KEY, policy bigint NOT NULL, peril text NOT NULL, amount bigint NOT NULL, risk int NOT NULL, status text NOT NULL, filed timestamptz NOT NULL);
-- A renewal ends a policy's covers and adds new rows for the same perils.
CREATE TABLE cover (id bigserial PRIMARY KEY, policy bigint NOT NULL, peril text NOT NULL, ceiling bigint NOT NULL, ended date);
-- src/main/java/com/acme/claims/Claim.java --
package com.acme.claims;

import jakarta.persistence.*;
import java.time.Instant;

@Entity
public class Claim {
    public enum Status { OPEN, IN_REVIEW, SETTLED, REJECTED }

    @Id @GeneratedValue(strategy = GenerationType.IDENTITY) public Long id;
    public long policy;
    public String peril;
    public long amount;
    public int risk;
    @Enumerated(EnumType.STRING) public Status status = Status.OPEN;
    public Instant filed = Instant.now();
}
-- src/main/java/com/acme/claims/FraudClient.java --
package com.acme.claims;

import jakarta.ws.rs.*;
import org.eclipse.microprofile.rest.client.inject.RegisterRestClient;

@RegisterRestClient(configKey = "fraud")
public interface FraudClient {
    @POST @Path("/v1/score")
    int score(Claim claim);
}
-- src/main/java/com/acme/claims/ClaimRepository.java --
package com.acme.claims;

import io.quarkus.hibernate.orm.panache.PanacheRepository;
import jakarta.enterprise.context.ApplicationScoped;
import java.util.List;
import java.util.stream.Collectors;

@ApplicationScoped
public class ClaimRepository implements PanacheRepository<Claim> {
    public List<Claim> ofPolicy(long policy) {
        List<Claim> rows = list("policy", policy);
        return rows.stream().filter(claim -> claim.amount > 0).collect(Collectors.toList());
    }

    public void store(Claim claim) {
        persistAndFlush(claim);
    }
}
-- src/main/java/com/acme/claims/CoverRepository.java --
package com.acme.claims;

import io.quarkus.hibernate.orm.panache.PanacheRepository;
import jakarta.enterprise.context.ApplicationScoped;
import java.util.List;

@ApplicationScoped
public class CoverRepository implements PanacheRepository<Cover> {
    public List<Cover> forPolicy(long policy) {
        return list("policy = ?1 and ended is null", policy);
    }
}
-- src/main/java/com/acme/claims/ClaimService.java --
package com.acme.claims;

import jakarta.enterprise.context.ApplicationScoped;
import jakarta.inject.Inject;
import jakarta.transaction.Transactional;
import java.util.*;
import java.util.stream.Collectors;
import org.eclipse.microprofile.rest.client.inject.RestClient;

@ApplicationScoped
public class ClaimService {
    @Inject ClaimRepository claims;
    @Inject CoverRepository covers;
    @RestClient FraudClient fraud;

    @Transactional
    public Claim submit(Claim claim) {
        claim.peril = claim.peril.trim();
        claim.amount = Math.min(claim.amount, ceilings(claim.policy).getOrDefault(claim.peril, 0L));
        claim.risk = fraud.score(claim);
        if (claim.risk > 70) {
            claim.status = Claim.Status.IN_REVIEW;
        }
        claims.store(claim);
        return claim;
    }

    public List<Claim> history(long policy) {
        List<Claim> found = claims.ofPolicy(policy);
        found.sort(Comparator.comparing((Claim claim) -> claim.filed));
        return found;
    }

    private Map<String, Long> ceilings(long policy) {
        return covers.forPolicy(policy).stream().collect(Collectors.toMap(cover -> cover.peril, cover -> cover.ceiling));
    }
}
-- src/main/java/com/acme/claims/InvoiceReader.java --
package com.acme.claims;

import java.io.*;
import org.apache.poi.ss.usermodel.Row;
import org.apache.poi.xssf.usermodel.XSSFWorkbook;

public class InvoiceReader {
    public static double total(InputStream upload) throws IOException {
        try (XSSFWorkbook book = new XSSFWorkbook(upload)) {
            double sum = 0;
            for (Row row : book.getSheetAt(0)) {
                sum += row.getCell(2).getNumericCellValue();
            }
            return sum;
        }
    }
}
-- src/main/java/com/acme/claims/PhotoStore.java --
package com.acme.claims;

import jakarta.enterprise.context.ApplicationScoped;
import java.io.IOException;
import java.nio.file.*;

@ApplicationScoped
public class PhotoStore {
    private final Path folder = Path.of("/mnt/photos");

    public byte[] read(java.util.UUID photo) throws IOException {
        return Files.readAllBytes(folder.resolve(photo + ".jpg"));
    }
}
-- src/main/java/com/acme/claims/ClaimResource.java --
package com.acme.claims;

import jakarta.inject.Inject;
import jakarta.ws.rs.*;
import java.io.*;
import java.util.*;

@Path("/")
public class ClaimResource {
    @Inject ClaimService service;
    @Inject PhotoStore photos;

    @POST @Path("claims")
    public Claim create(Claim claim) {
        return service.submit(claim);
    }

    @GET @Path("policies/{policy}/claims")
    public List<Claim> list(long policy) {
        return service.history(policy);
    }

    @POST @Path("invoices")
    public double invoice(InputStream upload) throws IOException {
        return InvoiceReader.total(upload);
    }

    @GET @Path("photos/{photo}")
    public byte[] photo(UUID photo) throws IOException {
        return photos.read(photo);
    }
}
""")
NEWEST = edit("List the newest claims first", SERVICE, "-> claim.filed))", "-> claim.filed).reversed())")
PERILS = edit("Explain what a ceiling is", SERVICE, "    private Map<", "    /** The most that is paid for each peril, in pence. */\n    private Map<")  # fmt: skip
SHEET = edit("Read the sheet that the garage left open", INVOICES, "getSheetAt(0)", "getSheetAt(book.getActiveSheetIndex())")  # fmt: skip
INDEX = add("Index claims by policy", f"{MIGRATIONS}/V15__claim_policy.sql", "CREATE INDEX claim_policy ON claim (policy);\n")  # fmt: skip
HARMLESS = (
    edit("Send more claims to review", SERVICE, "risk > 70", "risk > 65"),
    edit("Fix perils with Unicode spaces", SERVICE, "peril.trim()", "peril.strip()"),
    edit("Reject negative amounts", RESOURCE, "        return service.submit(", '        if (claim.amount < 0) {\n            throw new BadRequestException("amount is negative");\n        }\n        return service.submit('),
    edit("Declare the media type of photos", RESOURCE, '@Path("photos/{photo}")', '@Path("photos/{photo}") @Produces("image/jpeg")'),
    edit("Round invoice totals to the penny", INVOICES, "return sum;", "return Math.round(sum * 100) / 100.0;"),
    edit("Bump commons-lang3 to 3.14.0", "pom.xml", "3.13.0", "3.14.0"),
    edit("Bump AssertJ to 3.25.3", "pom.xml", "3.24.2", "3.25.3"),
    edit("Allow thirty database connections", PROPERTIES, "jdbc.max-size=20", "jdbc.max-size=30"),
    edit("Accept larger uploads", PROPERTIES, "size=20M", "size=25M"),
    edit("Log SQL in development", PROPERTIES, "quarkus.flyway.", "%dev.quarkus.hibernate-orm.log.sql=true\nquarkus.flyway."),
    edit("Note the unit of an amount", f"{ROOT}/Claim.java", "public long amount;", "public long amount; // pence"),
    edit("Document the range of fraud scores", f"{ROOT}/FraudClient.java", "    @POST", "    /** From 0, no concern, to 100. */\n    @POST"),
    add("Drop the old adjuster notes", f"{MIGRATIONS}/V17__drop_notes.sql", "DROP TABLE IF EXISTS adjuster_note_2019;\n"),
    add("Test that a new claim is open", "src/test/java/com/acme/claims/ClaimTest.java", "package com.acme.claims;\n\nclass ClaimTest {\n    @org.junit.jupiter.api.Test\n    void startsOpen() {\n        org.assertj.core.api.Assertions.assertThat(new Claim().status).isEqualTo(Claim.Status.OPEN);\n    }\n}\n"),
)  # fmt: skip
THREAD = """\tat org.jboss.resteasy.reactive.server.handlers.InvocationHandler.handle(InvocationHandler.java:29)
\tat org.jboss.resteasy.reactive.common.core.AbstractResteasyReactiveContext.run(AbstractResteasyReactiveContext.java:147)
\tat org.jboss.threads.EnhancedQueueExecutor$ThreadBody.run(EnhancedQueueExecutor.java:1538)
\tat java.base/java.lang.Thread.run(Thread.java:840)"""
SUBMITTING = """\tat com.acme.claims.ClaimService_Subclass.submit$$superforward(Unknown Source)
\tat io.quarkus.narayana.jta.runtime.interceptor.TransactionalInterceptorBase.invokeInOurTx(TransactionalInterceptorBase.java:136)
\tat com.acme.claims.ClaimService_ClientProxy.submit(Unknown Source)
@ ClaimResource.java create | service.submit("""
LISTING = "\tat com.acme.claims.ClaimService_ClientProxy.history(Unknown Source)\n@ ClaimResource.java list | history("
HISTORY, PHOTO = "/policies/<id>/claims", "/photos/<uuid>"
DISK_FULL = 'ERROR: could not extend file "base/16384/24611": No space left on device\n  Hint: Check free disk space.'


def access(request, status):
    return f'<asctime> INFO  [io.qua.htt.access-log] (executor-thread-<ms>) 10.4.2.9 - - [<clf>] "{request} HTTP/1.1" {status} <id>'


def failure(method, path, trace):
    return (
        f"<asctime> ERROR [io.qua.ver.htt.run.QuarkusErrorHandler] (executor-thread-<ms>) HTTP Request to {path} failed, error id: <uuid>-1: {trace}\n{THREAD}",
        access(f"{method} {path}", 500),
    )


INSURER = Application(
    "claims", "java", FILES, HARMLESS,
    startup="<asctime> INFO  [io.quarkus] (main) claims 2.8.0 on JVM (powered by Quarkus 3.8.2) started in 4.312s. Listening on: http://0.0.0.0:8080",
    usual={"submit": access("POST /claims", 200), "history": access(f"GET {HISTORY}", 200), "invoice": access("POST /invoices", 200), "photo": access(f"GET {PHOTO}", 200)},
    noise=failure("GET", PHOTO, """java.nio.file.NoSuchFileException: /mnt/photos/<uuid>.jpg
\tat java.base/sun.nio.fs.UnixException.translateToIOException(UnixException.java:92)
\tat java.base/java.nio.file.Files.readAllBytes(Files.java:3288)
@ PhotoStore.java read | readAllBytes(
\tat com.acme.claims.PhotoStore_ClientProxy.read(Unknown Source)
@ ClaimResource.java photo | photos.read(""")[0],
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "java-unmodifiable-list-b", INSURER, "A repository now returns a list that cannot be changed, and its caller sorts it.", 18,
        Commit("Apply the IDE's Java 17 suggestions", {
            CLAIMS: (".collect(Collectors.toList())", ".toList()", "import java.util.stream.Collectors;\n", "", "List<Claim> rows", "var rows"),
            INVOICES: ("(XSSFWorkbook book", "(var book"),
        }),
        failure("GET", HISTORY, f"""java.lang.UnsupportedOperationException
\tat java.base/java.util.ImmutableCollections.uoe(ImmutableCollections.java:142)
\tat java.base/java.util.ImmutableCollections$AbstractImmutableList.sort(ImmutableCollections.java:261)
@ ClaimService.java history | found.sort(
{LISTING}"""),
        decoys=(NEWEST,), stops=("history",),
    ),
    Scenario(
        "java-wider-query-b", INSURER, "A query now returns ended covers too, so a renewed policy has two for one peril.", 10,
        edit(
            "Accept claims for 90 days after a policy lapses", COVERS,
            '"policy = ?1 and ended is null", policy', '"policy = ?1 and (ended is null or ended > ?2)", policy, LocalDate.now().minusDays(90)',
            "import java.util.List;", "import java.time.LocalDate;\nimport java.util.List;",
        ),
        failure("POST", "/claims", f"""java.lang.IllegalStateException: Duplicate key flood (attempted merging values <id>00 and <id>00)
\tat java.base/java.util.stream.Collectors.duplicateKeyException(Collectors.java:135)
\tat java.base/java.util.stream.Collectors.lambda$uniqKeysMapAccumulator$1(Collectors.java:182)
\tat java.base/java.util.stream.ReferencePipeline.collect(ReferencePipeline.java:682)
@ ClaimService.java ceilings | toMap(
@ ClaimService.java submit | ceilings(
{SUBMITTING}"""),
        decoys=(PERILS,), delay=50,
    ),
    Scenario(
        "java-timeout-unit-b", INSURER, "A timeout in milliseconds was given in seconds, like its neighbours.", 25,
        edit("Wait as long as the gateway does", PROPERTIES, "read-timeout=5000", "read-timeout=30", "transaction-timeout=60", "transaction-timeout=30", "shutdown.timeout=20", "shutdown.timeout=30"),
        failure("POST", "/claims", f"""jakarta.ws.rs.ProcessingException: The timeout period of 30ms has been exceeded while executing POST /v1/score for server fraud:8080
\tat org.jboss.resteasy.reactive.client.impl.InvocationBuilderImpl.unwrap(InvocationBuilderImpl.java:223)
\tat org.jboss.resteasy.reactive.client.impl.InvocationBuilderImpl.method(InvocationBuilderImpl.java:344)
\tat com.acme.claims.FraudClient$$QuarkusRestClientInterface.score(Unknown Source)
@ ClaimService.java submit | fraud.score(
{SUBMITTING}"""),
    ),
    Scenario(
        "java-backfilled-status-b", INSURER, "A migration writes a status that the enum does not have.", 15,
        add("Close out claims untouched for three years", f"{MIGRATIONS}/V16__retention.sql", "UPDATE claim SET status = 'LAPSED'\nWHERE status IN ('OPEN', 'IN_REVIEW') AND filed < now() - interval '3 years';\n"),
        failure("GET", HISTORY, f"""java.lang.IllegalArgumentException: No enum constant com.acme.claims.Claim.Status.LAPSED
\tat java.base/java.lang.Enum.valueOf(Enum.java:273)
\tat org.hibernate.type.descriptor.java.EnumJavaType.fromName(EnumJavaType.java:231)
\tat org.hibernate.sql.results.spi.ListResultsConsumer.consume(ListResultsConsumer.java:209)
\tat io.quarkus.hibernate.orm.panache.common.runtime.CommonPanacheQueryImpl.list(CommonPanacheQueryImpl.java:280)
@ ClaimRepository.java ofPolicy | list("policy"
\tat com.acme.claims.ClaimRepository_ClientProxy.ofPolicy(Unknown Source)
@ ClaimService.java history | ofPolicy(
{LISTING}"""),
        decoys=(INDEX, NEWEST), delay=30,
    ),
    Scenario(
        "java-pinned-transitive-b", INSURER, "The new POI needs a later commons-io than the one that the build pins.", 30,
        edit("Bump poi-ooxml from 5.2.5 to 5.3.0", "pom.xml", "5.2.5", "5.3.0"),
        failure("POST", "/invoices", """java.lang.NoSuchMethodError: 'org.apache.commons.io.input.BoundedInputStream$Builder org.apache.commons.io.input.BoundedInputStream.builder()'
\tat org.apache.poi.util.IOUtils.peekFirstNBytes(IOUtils.java:145)
\tat org.apache.poi.poifs.filesystem.FileMagic.valueOf(FileMagic.java:209)
\tat org.apache.poi.openxml4j.opc.internal.ZipHelper.verifyZipHeader(ZipHelper.java:147)
\tat org.apache.poi.openxml4j.opc.OPCPackage.open(OPCPackage.java:363)
\tat org.apache.poi.xssf.usermodel.XSSFWorkbook.<init>(XSSFWorkbook.java:296)
@ InvoiceReader.java total | new XSSFWorkbook(
@ ClaimResource.java invoice | total("""),
        decoys=(SHEET,), stops=("invoice",),
    ),
    Scenario(
        "java-photos-kept-forever-b", INSURER, "Every photo that is read stays in memory, until any large allocation fails.", 13,
        edit(
            "Speed up the adjusters' gallery", PHOTOS,
            "        return Files.readAllBytes(folder.resolve(photo + \".jpg\"));", "        byte[] bytes = seen.get(photo);\n        if (bytes == null) {\n            bytes = Files.readAllBytes(folder.resolve(photo + \".jpg\"));\n            seen.put(photo, bytes);\n        }\n        return bytes;",
            "    private final Path", "    private final Map<java.util.UUID, byte[]> seen = new ConcurrentHashMap<>();\n    private final Path",
            "import java.nio.file.*;", "import java.nio.file.*;\nimport java.util.Map;\nimport java.util.concurrent.ConcurrentHashMap;",
        ),
        (
            *failure("POST", "/invoices", """java.lang.OutOfMemoryError: Java heap space
\tat org.apache.commons.io.IOUtils.byteArray(IOUtils.java:365)
\tat org.apache.poi.util.IOUtils.toByteArray(IOUtils.java:221)
\tat org.apache.poi.openxml4j.util.ZipArchiveFakeEntry.<init>(ZipArchiveFakeEntry.java:82)
\tat org.apache.poi.xssf.usermodel.XSSFWorkbook.<init>(XSSFWorkbook.java:296)
@ InvoiceReader.java total | new XSSFWorkbook(
@ ClaimResource.java invoice | total("""),
            *failure("GET", PHOTO, """java.lang.OutOfMemoryError: Java heap space
\tat java.base/java.nio.file.Files.read(Files.java:3239)
\tat java.base/java.nio.file.Files.readAllBytes(Files.java:3296)
@ PhotoStore.java read | readAllBytes(
\tat com.acme.claims.PhotoStore_ClientProxy.read(Unknown Source)
@ ClaimResource.java photo | photos.read("""),
        ),
        decoys=(SHEET,), stops=("invoice", "photo"), delay=480,
    ),
    Scenario(
        "java-database-disk-full-b", INSURER, "The disk of the shared database filled up five minutes after the release.", 6, None,
        (
            "<asctime> WARN  [org.hib.eng.jdb.spi.SqlExceptionHelper] (executor-thread-<ms>) SQL Error: 0, SQLState: 53100",
            *failure("POST", "/claims", f"""org.hibernate.exception.GenericJDBCException: could not execute statement [{DISK_FULL}] [insert into Claim (amount,filed,peril,policy,risk,status) values (?,?,?,?,?,?)]
\tat org.hibernate.exception.internal.StandardSQLExceptionConverter.convert(StandardSQLExceptionConverter.java:63)
\tat org.hibernate.internal.SessionImpl.persist(SessionImpl.java:738)
@ ClaimRepository.java store | persistAndFlush(
\tat com.acme.claims.ClaimRepository_ClientProxy.store(Unknown Source)
@ ClaimService.java submit | claims.store(
{SUBMITTING}"""),
        ),
        decoys=(edit("Say why a claim is flushed at once", CLAIMS, "        persistAndFlush(", "        // A failed insert should be raised here, and not at the commit.\n        persistAndFlush("), PERILS),
        stops=("submit",), delay=300,
    ),
)  # fmt: skip
