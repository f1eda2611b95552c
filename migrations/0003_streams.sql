-- What format 3 adds to a chain's state schema.

-- Each time that stored blocks were taken back: the last one that stayed, or -1, and the last one before. A reader that
-- remembers an id can tell how much of what it has read still holds.
create table squid_forks (
    id bigint generated always as identity primary key,
    kept bigint not null,
    top bigint not null
);
-- To a reader of an earlier schema of this name, everything has been taken back.
select setval('squid_forks_id_seq', (extract(epoch from now()) * 1000)::bigint);
insert into squid_forks (kept, top) values (-1, 9223372036854775807);

-- Blocks that a migration has dropped to fetch them again. The last fork's `kept` rises as the same ones come back.
create table squid_withdrawn (
    number bigint primary key,
    hash text not null
);

-- Each stream's cursor. `stream/cursor.rs` explains the columns.
create table squid_streams (
    name text primary key,
    floor bigint not null,
    position bigint not null,
    sent bigint not null,
    pending bigint,
    fork bigint not null,
    -- New whenever a person moves the cursor, so that what is sent again has new ids.
    generation uuid not null default gen_random_uuid(),
    -- Raised by each change, so that a sender notices another.
    turn bigint not null default 0,
    trouble text
);
