-- Written by `make reference` from the tables in this folder.
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
CREATE TABLE approvals (
    id VARCHAR(32) NOT NULL,
    case_id VARCHAR(32) NOT NULL,
    call TEXT NOT NULL,
    time DOUBLE NOT NULL,
    state VARCHAR(16) NOT NULL,
    who TEXT,
    used BOOLEAN NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE audit (
    id INTEGER NOT NULL,
    time DOUBLE NOT NULL,
    who TEXT NOT NULL,
    action VARCHAR(64) NOT NULL,
    case_id VARCHAR(32),
    details JSON NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE cases (
    id VARCHAR(32) NOT NULL,
    created DOUBLE NOT NULL,
    status VARCHAR(16) NOT NULL,
    kind VARCHAR(16) NOT NULL,
    fingerprint VARCHAR(64) NOT NULL,
    signal JSON NOT NULL,
    window_start DOUBLE NOT NULL,
    window_end DOUBLE NOT NULL,
    model TEXT,
    prompt_version VARCHAR(32),
    usage JSON NOT NULL,
    report JSON,
    last_evidence INTEGER NOT NULL,
    last_event INTEGER NOT NULL,
    last_message INTEGER NOT NULL,
    terms JSON,
    namespace TEXT,
    run_id TEXT,
    outcome VARCHAR(16),
    gist JSON,
    words TEXT,
    predecessor VARCHAR(32),
    leader VARCHAR(32),
    repeats INTEGER DEFAULT '0' NOT NULL,
    resolved DOUBLE,
    feedback JSON,
    evidence_bytes BIGINT DEFAULT '0' NOT NULL,
    evidence_since DOUBLE,
    expired DOUBLE,
    caveat TEXT,
    next_step VARCHAR(16),
    owner VARCHAR(64),
    PRIMARY KEY (id)
);
CREATE TABLE changes (
    id VARCHAR(64) NOT NULL,
    time DOUBLE NOT NULL,
    component TEXT NOT NULL,
    namespace TEXT NOT NULL,
    cluster TEXT NOT NULL,
    kind VARCHAR(16) NOT NULL,
    record JSON NOT NULL,
    created DOUBLE NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE claims (
    "key" VARCHAR(64) NOT NULL,
    case_id VARCHAR(32) NOT NULL,
    taken DOUBLE NOT NULL,
    first_start DOUBLE NOT NULL,
    last_start DOUBLE NOT NULL,
    count INTEGER NOT NULL,
    names JSON NOT NULL,
    resolved DOUBLE,
    PRIMARY KEY ("key"),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE deliveries (
    number INTEGER NOT NULL,
    id TEXT NOT NULL,
    case_id VARCHAR(32) NOT NULL,
    destination TEXT NOT NULL,
    news VARCHAR(16) NOT NULL,
    question VARCHAR(64),
    state VARCHAR(16) NOT NULL,
    attempts INTEGER NOT NULL,
    created DOUBLE NOT NULL,
    due DOUBLE NOT NULL,
    error TEXT,
    owner VARCHAR(64),
    PRIMARY KEY (number),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE events (
    case_id VARCHAR(32) NOT NULL,
    number INTEGER NOT NULL,
    time DOUBLE NOT NULL,
    kind VARCHAR(32) NOT NULL,
    text TEXT NOT NULL,
    details JSON NOT NULL,
    PRIMARY KEY (case_id, number),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE evidence (
    case_id VARCHAR(32) NOT NULL,
    number INTEGER NOT NULL,
    header JSON NOT NULL,
    shape VARCHAR(16) NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (case_id, number),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE firings (
    id INTEGER NOT NULL,
    "key" VARCHAR(64) NOT NULL,
    latest BOOLEAN NOT NULL,
    topic VARCHAR(64) NOT NULL,
    group_key VARCHAR(64) NOT NULL,
    sender VARCHAR(64),
    case_id VARCHAR(32),
    case_time DOUBLE NOT NULL,
    labels JSON NOT NULL,
    time DOUBLE NOT NULL,
    start DOUBLE,
    last_start DOUBLE NOT NULL,
    seen DOUBLE NOT NULL,
    ended DOUBLE,
    ending VARCHAR(16),
    previous_start DOUBLE,
    previous_end DOUBLE,
    words TEXT,
    PRIMARY KEY (id),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE knowledge_pages (
    shelf VARCHAR(32) NOT NULL,
    "key" TEXT NOT NULL,
    version TEXT,
    digest VARCHAR(64) NOT NULL,
    source TEXT NOT NULL,
    link TEXT,
    PRIMARY KEY (shelf, "key")
);
CREATE TABLE knowledge_passages (
    shelf VARCHAR(32) NOT NULL,
    "key" TEXT NOT NULL,
    number INTEGER NOT NULL,
    topic TEXT NOT NULL,
    profile BLOB NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (shelf, "key", number)
);
CREATE TABLE knowledge_shelves (
    shelf VARCHAR(32) NOT NULL,
    synced DOUBLE NOT NULL,
    PRIMARY KEY (shelf)
);
CREATE TABLE memos (
    case_id VARCHAR(32) NOT NULL,
    destination TEXT NOT NULL,
    address TEXT,
    memo JSON NOT NULL,
    time DOUBLE NOT NULL,
    PRIMARY KEY (case_id, destination),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE messages (
    case_id VARCHAR(32) NOT NULL,
    number INTEGER NOT NULL,
    role VARCHAR(32) NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (case_id, number),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE processes (
    id VARCHAR(64) NOT NULL,
    until DOUBLE NOT NULL,
    is_server BOOLEAN NOT NULL,
    takes_cases BOOLEAN NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE proposals (
    id VARCHAR(32) NOT NULL,
    case_id VARCHAR(32) NOT NULL,
    token VARCHAR(64) NOT NULL,
    created DOUBLE NOT NULL,
    status VARCHAR(16) NOT NULL,
    unfinished BOOLEAN NOT NULL,
    entry JSON NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE questions (
    id VARCHAR(64) NOT NULL,
    case_id VARCHAR(32) NOT NULL,
    time DOUBLE NOT NULL,
    text TEXT NOT NULL,
    terms JSON NOT NULL,
    answer JSON,
    PRIMARY KEY (id),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE search_texts (
    case_id VARCHAR(32) NOT NULL,
    part VARCHAR(16) NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (case_id, part),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE settings (
    name VARCHAR(64) NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE sign_outs (
    session VARCHAR(64) NOT NULL,
    expires DOUBLE NOT NULL,
    PRIMARY KEY (session)
);
CREATE TABLE spending (
    day VARCHAR(10) NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE NOT NULL,
    PRIMARY KEY (day)
);
CREATE TABLE states (
    case_id VARCHAR(32) NOT NULL,
    name VARCHAR(32) NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (case_id, name),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE tokens (
    name VARCHAR(64) NOT NULL,
    hash VARCHAR(64) NOT NULL,
    caller JSON NOT NULL,
    created DOUBLE NOT NULL,
    PRIMARY KEY (name)
);
CREATE TABLE turns (
    id VARCHAR(64) NOT NULL,
    model TEXT NOT NULL,
    request JSON NOT NULL,
    reply JSON,
    offered DOUBLE NOT NULL,
    wanted DOUBLE NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE watch_looks (
    case_id VARCHAR(32) NOT NULL,
    post VARCHAR(64) NOT NULL,
    time DOUBLE NOT NULL,
    woke BOOLEAN NOT NULL,
    PRIMARY KEY (case_id),
    FOREIGN KEY(case_id) REFERENCES cases (id) ON DELETE CASCADE
);
CREATE TABLE watch_notifications (
    id VARCHAR(32) NOT NULL,
    post VARCHAR(64) NOT NULL,
    look VARCHAR(32) NOT NULL,
    time DOUBLE NOT NULL,
    series TEXT,
    body JSON NOT NULL,
    cleared DOUBLE,
    problem VARCHAR(32),
    case_id VARCHAR(32),
    settled BOOLEAN NOT NULL,
    PRIMARY KEY (id)
);
CREATE TABLE watch_posts (
    "key" VARCHAR(64) NOT NULL,
    status JSON,
    memory BLOB,
    asked_at DOUBLE,
    asked_why TEXT,
    owner VARCHAR(64),
    PRIMARY KEY ("key")
);
CREATE INDEX approvals_by_case ON approvals (case_id);
CREATE INDEX approvals_by_state ON approvals (state);
CREATE INDEX audit_by_case ON audit (case_id);
CREATE INDEX cases_by_age ON cases (created);
CREATE INDEX cases_by_evidence_age ON cases (evidence_since);
CREATE INDEX cases_by_fingerprint ON cases (fingerprint);
CREATE INDEX cases_by_kind ON cases (kind, created);
CREATE INDEX cases_by_leader ON cases (leader);
CREATE INDEX cases_by_namespace ON cases (namespace, created);
CREATE INDEX cases_by_outcome ON cases (outcome, created);
CREATE INDEX cases_by_owner ON cases (owner);
CREATE INDEX cases_by_run_id ON cases (run_id, created);
CREATE INDEX cases_by_status ON cases (status, created);
CREATE INDEX cases_by_words ON cases (created, id, kind, words);
CREATE INDEX cases_judged ON cases (namespace, created) WHERE feedback IS NOT NULL;
CREATE INDEX changes_by_age ON changes (created);
CREATE INDEX changes_by_component ON changes (component, time);
CREATE INDEX changes_by_time ON changes (time);
CREATE INDEX deliveries_by_case ON deliveries (case_id);
CREATE INDEX deliveries_by_state ON deliveries (state, due);
CREATE INDEX firings_by_case ON firings (case_id, ended);
CREATE INDEX firings_by_group ON firings (group_key, ended, seen);
CREATE INDEX firings_by_key ON firings ("key", latest);
CREATE INDEX firings_by_topic ON firings (topic, id);
CREATE INDEX memos_by_address ON memos (address);
CREATE INDEX proposals_by_age ON proposals (created);
CREATE INDEX proposals_by_case ON proposals (case_id);
CREATE INDEX proposals_by_status ON proposals (status);
CREATE INDEX proposals_unfinished ON proposals (unfinished);
CREATE INDEX questions_by_case ON questions (case_id);
CREATE INDEX questions_waiting ON questions (case_id) WHERE answer IS NULL;
CREATE INDEX watch_looks_by_post ON watch_looks (post, time);
CREATE INDEX watch_notifications_by_post ON watch_notifications (post, time);
CREATE UNIQUE INDEX deliveries_by_id ON deliveries (id);
CREATE UNIQUE INDEX proposals_by_token ON proposals (token);
CREATE UNIQUE INDEX tokens_by_hash ON tokens (hash);
INSERT INTO alembic_version VALUES ('0011');
