SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA bsc_processor;
CREATE SCHEMA eth_processor;
CREATE FUNCTION public.squid_changed_since(entry bigint) RETURNS TABLE(of_entity text, id text, was text, is_now text)
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET jit TO 'off'
    AS $_$
declare
    name text;
begin
    for name in select distinct entity from squid_undo u where u.id > entry loop
        return query execute format(
            'select $2, key::text, to_jsonb(image::%1$I.%2$I)::text, (select to_jsonb(squid_row.*)::text from %1$I.%2$I squid_row where squid_row.id = e.key)
            from (select distinct on (key) key, image from squid_undo where id > $1 and entity = $2 order by key, id) e',
            current_schema(), name
        ) using entry, name;
    end loop;
end $_$;
CREATE FUNCTION public.squid_finalize(me text, mark bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    oldest bigint;
begin
    update squid_undo_steps set is_final = true where state_schema = me and last <= mark and not is_final;
    if found then
        select coalesce(min(id), 9223372036854775807) into oldest from squid_undo_steps where not is_final;
        delete from squid_undo_steps where id < oldest;
        delete from squid_undo where id < oldest;
    end if;
end $$;
CREATE FUNCTION public.squid_step(me text, above bigint, upto bigint, size bigint, final boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    is_recorded boolean := not final or exists (select from squid_undo_steps where not is_final);
begin
    if is_recorded then
        insert into squid_undo_steps (state_schema, after, last, input_rows, is_final) values (me, above, upto, size, final);
    end if;
    perform set_config('squid.track', is_recorded::text, true);
end $$;
CREATE FUNCTION public.squid_track() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
begin
    if tg_op <> 'INSERT' then
        insert into squid_undo (entity, key, image) values (tg_table_name, old.id, old::text);
    end if;
    if tg_op <> 'DELETE' and old.id is distinct from new.id then
        insert into squid_undo (entity, key) values (tg_table_name, new.id);
    end if;
    return null;
end $$;
CREATE FUNCTION public.squid_undo_from(step bigint) RETURNS TABLE(chain_state text, goes_on_after bigint)
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET jit TO 'off'
    AS $_$
declare
    -- Of each row of entity $2 that has changed since step $1.
    earliest constant text := '(select distinct on (key) key, image from squid_undo where id > $1 and entity = $2 order by key, id) e';
    restore text;
    name text;
    restored text[] := '{}';
begin
    -- What a deletion takes with it is recorded too, and so comes back.
    perform set_config('squid.track', 'true', true);
    for name in select distinct entity from squid_undo where id > step and image is null loop
        execute format('delete from %I where id = any (array(select key from %s where image is null))', name, earliest)
        using step, name;
    end loop;
    loop
        select min(entity) into name from squid_undo where id > step and entity <> all (restored);
        exit when name is null;
        restored := restored || name;
        select format(
            'insert into %1$I as squid_row select (was).* from (select image::%2$s as was from %3$s where image is not null offset 0) images
            on conflict (id) do update set %4$s',
            name, format('%I.%I', current_schema(), name), earliest, string_agg(format('%1$I = excluded.%1$I', attname), ', ')
        ) into restore
        from pg_attribute where attrelid = format('%I.%I', current_schema(), name)::regclass and attnum > 0 and not attisdropped;
        perform set_config('squid.track', 'false', true);
        begin
            execute restore using step, name;
        exception when unique_violation then
            -- Rows have traded a unique value. Their deletion may reach entities that were restored already.
            perform set_config('squid.track', 'true', true);
            execute format('delete from %I where id = any (array(select key from %s))', name, earliest) using step, name;
            perform set_config('squid.track', 'false', true);
            execute restore using step, name;
            restored := array[name];
        end;
    end loop;
    perform set_config('squid.track', 'false', true);
    delete from squid_undo where id > step;
    delete from squid_undo_turn;
    return query
    with undone as (delete from squid_undo_steps where id >= step returning *)
    select state_schema::text, min(after) from undone group by 1 order by min(id);
end $_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE bsc_processor.squid_blocks (
    number bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE bsc_processor.squid_build (
    format integer NOT NULL,
    build jsonb NOT NULL
);
CREATE TABLE bsc_processor.squid_forks (
    id bigint NOT NULL,
    kept bigint NOT NULL,
    top bigint NOT NULL
);
ALTER TABLE bsc_processor.squid_forks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME bsc_processor.squid_forks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE bsc_processor.squid_misfits (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    table_name text NOT NULL,
    item text NOT NULL COLLATE pg_catalog."C",
    "position" jsonb NOT NULL,
    address text COLLATE pg_catalog."C",
    topics jsonb,
    accounts jsonb,
    data text,
    reason text NOT NULL
);
CREATE TABLE bsc_processor.squid_status (
    chain text NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    height bigint,
    hash text,
    finalized_height bigint,
    finalized_hash text,
    identity jsonb DEFAULT '{}'::jsonb NOT NULL,
    gap_height bigint,
    frozen boolean DEFAULT false NOT NULL,
    synced boolean DEFAULT false NOT NULL,
    head bigint,
    source text,
    trouble text,
    rows_written bigint DEFAULT 0 NOT NULL,
    seen_at timestamp with time zone
);
CREATE TABLE bsc_processor.squid_streams (
    name text NOT NULL,
    floor bigint NOT NULL,
    "position" bigint NOT NULL,
    sent bigint NOT NULL,
    pending bigint,
    fork bigint NOT NULL,
    generation uuid DEFAULT gen_random_uuid() NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    trouble text
);
CREATE TABLE bsc_processor.squid_withdrawn (
    number bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE eth_processor.squid_blocks (
    number bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE eth_processor.squid_build (
    format integer NOT NULL,
    build jsonb NOT NULL
);
CREATE TABLE eth_processor.squid_forks (
    id bigint NOT NULL,
    kept bigint NOT NULL,
    top bigint NOT NULL
);
ALTER TABLE eth_processor.squid_forks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eth_processor.squid_forks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE eth_processor.squid_misfits (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    table_name text NOT NULL,
    item text NOT NULL COLLATE pg_catalog."C",
    "position" jsonb NOT NULL,
    address text COLLATE pg_catalog."C",
    topics jsonb,
    accounts jsonb,
    data text,
    reason text NOT NULL
);
CREATE TABLE eth_processor.squid_status (
    chain text NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    height bigint,
    hash text,
    finalized_height bigint,
    finalized_hash text,
    identity jsonb DEFAULT '{}'::jsonb NOT NULL,
    gap_height bigint,
    frozen boolean DEFAULT false NOT NULL,
    synced boolean DEFAULT false NOT NULL,
    head bigint,
    source text,
    trouble text,
    rows_written bigint DEFAULT 0 NOT NULL,
    seen_at timestamp with time zone
);
CREATE TABLE eth_processor.squid_streams (
    name text NOT NULL,
    floor bigint NOT NULL,
    "position" bigint NOT NULL,
    sent bigint NOT NULL,
    pending bigint,
    fork bigint NOT NULL,
    generation uuid DEFAULT gen_random_uuid() NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    trouble text
);
CREATE TABLE eth_processor.squid_withdrawn (
    number bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE public.account (
    id text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL,
    key bytea NOT NULL
);
CREATE TABLE public.added (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    block_timestamp timestamp with time zone NOT NULL,
    transaction_hash text NOT NULL COLLATE pg_catalog."C",
    log_index integer NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C",
    a text NOT NULL COLLATE pg_catalog."C",
    b text NOT NULL COLLATE pg_catalog."C",
    c numeric NOT NULL
);
CREATE TABLE public.balance (
    id text NOT NULL COLLATE pg_catalog."C",
    account_id text NOT NULL COLLATE pg_catalog."C",
    chain text NOT NULL,
    value numeric NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.blocks (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL
);
CREATE TABLE public.logs (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    log_index integer NOT NULL,
    transaction_index integer,
    data text COLLATE pg_catalog."C"
);
CREATE TABLE public.retired (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    block_timestamp timestamp with time zone NOT NULL,
    transaction_hash text NOT NULL COLLATE pg_catalog."C",
    log_index integer NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C",
    a text NOT NULL COLLATE pg_catalog."C",
    b text NOT NULL COLLATE pg_catalog."C",
    c numeric NOT NULL
);
CREATE TABLE public.squid_undo (
    id bigint NOT NULL,
    entity text NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    image text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
ALTER TABLE public.squid_undo ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.squid_undo_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.squid_undo_steps (
    id bigint DEFAULT nextval('public.squid_undo_id_seq'::regclass) NOT NULL,
    state_schema text NOT NULL COLLATE pg_catalog."C",
    after bigint NOT NULL,
    last bigint NOT NULL,
    input_rows bigint NOT NULL,
    is_final boolean NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
CREATE TABLE public.squid_undo_turn (
    id boolean NOT NULL,
    cache_version bigint
);
CREATE TABLE public.transfers (
    chain text NOT NULL COLLATE pg_catalog."C",
    block_number bigint NOT NULL,
    block_timestamp timestamp with time zone NOT NULL,
    transaction_hash text NOT NULL COLLATE pg_catalog."C",
    log_index integer NOT NULL,
    address text NOT NULL COLLATE pg_catalog."C",
    "from" text NOT NULL COLLATE pg_catalog."C",
    "to" text NOT NULL COLLATE pg_catalog."C",
    value numeric NOT NULL
);
INSERT INTO bsc_processor.squid_blocks VALUES
	(21, '0x0200000000000000000000000000000000000000000000000000000000000015'),
	(22, '0x0200000000000000000000000000000000000000000000000000000000000016'),
	(23, '0x0200000000000000000000000000000000000000000000000000000000000017'),
	(24, '0x0200000000000000000000000000000000000000000000000000000000000018'),
	(25, '0x0200000000000000000000000000000000000000000000000000000000000019'),
	(26, '0x020000000000000000000000000000000000000000000000000000000000001a'),
	(27, '0x020000000000000000000000000000000000000000000000000000000000001b'),
	(28, '0x020000000000000000000000000000000000000000000000000000000000001c'),
	(29, '0x020000000000000000000000000000000000000000000000000000000000001d'),
	(30, '0x020000000000000000000000000000000000000000000000000000000000001e');
INSERT INTO bsc_processor.squid_build VALUES
	(3, '{"gaps": [], "definition": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}, {"key": ["chain", "block_number", "table_name", "item", "position"], "name": "squid_misfits", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "table_name", "type": "text", "nullable": false, "unbounded": false}, {"name": "item", "type": "code", "nullable": false, "unbounded": false}, {"name": "position", "type": "json", "nullable": false, "unbounded": false}, {"name": "address", "type": "code", "nullable": true, "unbounded": false}, {"name": "topics", "type": "json", "nullable": true, "unbounded": false}, {"name": "accounts", "type": "json", "nullable": true, "unbounded": false}, {"name": "data", "type": "text", "nullable": true, "unbounded": false}, {"name": "reason", "type": "text", "nullable": false, "unbounded": false}], "meaning": "misfits"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}], "optionalTables": ["squid_misfits"]}, "superseded": null, "retiredTables": [], "retiredCoverage": []}');
INSERT INTO bsc_processor.squid_forks OVERRIDING SYSTEM VALUE VALUES
	(1799417780898, -1, 9223372036854775807);
INSERT INTO bsc_processor.squid_status VALUES
	('bsc', 1, 30, '0x020000000000000000000000000000000000000000000000000000000000001e', 20, '0x0200000000000000000000000000000000000000000000000000000000000014', '{"block": {"hash": "0x0200000000000000000000000000000000000000000000000000000000000014", "number": 20}, "checks": [], "origin": {"hash": "0x0200000000000000000000000000000000000000000000000000000000000001", "number": 1}, "chainId": null}', NULL, false, false, 30, 'portal-0', NULL, 30, '2027-01-08 14:16:21.315445+00');
INSERT INTO eth_processor.squid_blocks VALUES
	(21, '0x0100000000000000000000000000000000000000000000000000000000000015'),
	(22, '0x0100000000000000000000000000000000000000000000000000000000000016'),
	(23, '0x0100000000000000000000000000000000000000000000000000000000000017'),
	(24, '0x0100000000000000000000000000000000000000000000000000000000000018'),
	(25, '0x0100000000000000000000000000000000000000000000000000000000000019'),
	(26, '0x010000000000000000000000000000000000000000000000000000000000001a'),
	(27, '0x010000000000000000000000000000000000000000000000000000000000001b'),
	(28, '0x010000000000000000000000000000000000000000000000000000000000001c'),
	(29, '0x010000000000000000000000000000000000000000000000000000000000001d'),
	(30, '0x010000000000000000000000000000000000000000000000000000000000001e');
INSERT INTO eth_processor.squid_build VALUES
	(3, '{"gaps": [{"list": "logs", "range": {"to": 20, "from": 1}, "table": "added", "tables": ["added"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "definition": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number"], "name": "blocks", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}], "meaning": "raw evm blocks"}, {"key": ["chain", "block_number", "log_index"], "name": "logs", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "transaction_index", "type": "integer", "nullable": true, "unbounded": false}, {"name": "data", "type": "hex", "nullable": true, "unbounded": true}], "meaning": "raw evm logs"}, {"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}, {"key": ["chain", "block_number", "log_index"], "name": "added", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}, {"key": ["chain", "block_number", "table_name", "item", "position"], "name": "squid_misfits", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "table_name", "type": "text", "nullable": false, "unbounded": false}, {"name": "item", "type": "code", "nullable": false, "unbounded": false}, {"name": "position", "type": "json", "nullable": false, "unbounded": false}, {"name": "address", "type": "code", "nullable": true, "unbounded": false}, {"name": "topics", "type": "json", "nullable": true, "unbounded": false}, {"name": "accounts", "type": "json", "nullable": true, "unbounded": false}, {"name": "data", "type": "text", "nullable": true, "unbounded": false}, {"name": "reason", "type": "text", "nullable": false, "unbounded": false}], "meaning": "misfits"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 5}, "table": null, "tables": ["logs", "blocks"], "factory": null, "filters": {"address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "added", "tables": ["added"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}], "optionalTables": ["squid_misfits"]}, "superseded": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number"], "name": "blocks", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}], "meaning": "raw evm blocks"}, {"key": ["chain", "block_number", "log_index"], "name": "logs", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "transaction_index", "type": "integer", "nullable": true, "unbounded": false}, {"name": "data", "type": "hex", "nullable": true, "unbounded": true}], "meaning": "raw evm logs"}, {"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}, {"key": ["chain", "block_number", "log_index"], "name": "retired", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}, {"key": ["chain", "block_number", "table_name", "item", "position"], "name": "squid_misfits", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "table_name", "type": "text", "nullable": false, "unbounded": false}, {"name": "item", "type": "code", "nullable": false, "unbounded": false}, {"name": "position", "type": "json", "nullable": false, "unbounded": false}, {"name": "address", "type": "code", "nullable": true, "unbounded": false}, {"name": "topics", "type": "json", "nullable": true, "unbounded": false}, {"name": "accounts", "type": "json", "nullable": true, "unbounded": false}, {"name": "data", "type": "text", "nullable": true, "unbounded": false}, {"name": "reason", "type": "text", "nullable": false, "unbounded": false}], "meaning": "misfits"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 5}, "table": null, "tables": ["logs", "blocks"], "factory": null, "filters": {"address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "retired", "tables": ["retired"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}], "optionalTables": ["squid_misfits"]}, "retiredTables": [{"key": ["chain", "block_number", "log_index"], "name": "retired", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}], "retiredCoverage": [{"list": "logs", "range": {"to": 20, "from": 1}, "table": "retired", "tables": ["retired"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}]}');
INSERT INTO eth_processor.squid_forks OVERRIDING SYSTEM VALUE VALUES
	(1799417780284, -1, 9223372036854775807),
	(1799417780285, 30, 30);
INSERT INTO eth_processor.squid_status VALUES
	('eth', 2, 30, '0x010000000000000000000000000000000000000000000000000000000000001e', 20, '0x0100000000000000000000000000000000000000000000000000000000000014', '{"block": {"hash": "0x0100000000000000000000000000000000000000000000000000000000000014", "number": 20}, "checks": [], "origin": {"hash": "0x0100000000000000000000000000000000000000000000000000000000000001", "number": 1}, "chainId": null}', NULL, false, false, 30, 'portal-0', NULL, 152, '2027-01-08 14:16:21.110082+00');
INSERT INTO public.account VALUES
	('0x0000000000000000000000000000000000000001', '0X0000000000000000000000000000000000000001', '\x0000000000000000000000000000000000000001'),
	('0x0000000000000000000000000000000000000011', '0X0000000000000000000000000000000000000011', '\x0000000000000000000000000000000000000011'),
	('0x0000000000000000000000000000000000000009', '0X0000000000000000000000000000000000000009', '\x0000000000000000000000000000000000000009'),
	('0x0000000000000000000000000000000000000003', '0X0000000000000000000000000000000000000003', '\x0000000000000000000000000000000000000003'),
	('0x000000000000000000000000000000000000000f', '0X000000000000000000000000000000000000000F', '\x000000000000000000000000000000000000000f'),
	('0x0000000000000000000000000000000000000005', '0X0000000000000000000000000000000000000005', '\x0000000000000000000000000000000000000005'),
	('0x000000000000000000000000000000000000000d', '0X000000000000000000000000000000000000000D', '\x000000000000000000000000000000000000000d'),
	('0x0000000000000000000000000000000000000007', '0X0000000000000000000000000000000000000007', '\x0000000000000000000000000000000000000007'),
	('0x0000000000000000000000000000000000000013', '0X0000000000000000000000000000000000000013', '\x0000000000000000000000000000000000000013'),
	('0x000000000000000000000000000000000000000b', '0X000000000000000000000000000000000000000B', '\x000000000000000000000000000000000000000b'),
	('0x0000000000000000000000000000000000000017', '0X0000000000000000000000000000000000000017', '\x0000000000000000000000000000000000000017'),
	('0x000000000000000000000000000000000000001d', '0X000000000000000000000000000000000000001D', '\x000000000000000000000000000000000000001d'),
	('0x0000000000000000000000000000000000000015', '0X0000000000000000000000000000000000000015', '\x0000000000000000000000000000000000000015'),
	('0x000000000000000000000000000000000000001b', '0X000000000000000000000000000000000000001B', '\x000000000000000000000000000000000000001b'),
	('0x0000000000000000000000000000000000000019', '0X0000000000000000000000000000000000000019', '\x0000000000000000000000000000000000000019');
INSERT INTO public.added VALUES
	('eth', 21, '2023-11-14 22:13:41+00', '0x0000000000000000000000000000000000000000000000000000000000000015', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000015', 21),
	('eth', 22, '2023-11-14 22:13:42+00', '0x0000000000000000000000000000000000000000000000000000000000000016', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 22),
	('eth', 23, '2023-11-14 22:13:43+00', '0x0000000000000000000000000000000000000000000000000000000000000017', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000017', 23),
	('eth', 24, '2023-11-14 22:13:44+00', '0x0000000000000000000000000000000000000000000000000000000000000018', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 24),
	('eth', 25, '2023-11-14 22:13:45+00', '0x0000000000000000000000000000000000000000000000000000000000000019', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000019', 25),
	('eth', 26, '2023-11-14 22:13:46+00', '0x000000000000000000000000000000000000000000000000000000000000001a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 26),
	('eth', 27, '2023-11-14 22:13:47+00', '0x000000000000000000000000000000000000000000000000000000000000001b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001b', 27),
	('eth', 28, '2023-11-14 22:13:48+00', '0x000000000000000000000000000000000000000000000000000000000000001c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 28),
	('eth', 29, '2023-11-14 22:13:49+00', '0x000000000000000000000000000000000000000000000000000000000000001d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001d', 29),
	('eth', 30, '2023-11-14 22:13:50+00', '0x000000000000000000000000000000000000000000000000000000000000001e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 30);
INSERT INTO public.balance VALUES
	('eth-0x0000000000000000000000000000000000000009', '0x0000000000000000000000000000000000000009', 'eth', 9),
	('eth-0x0000000000000000000000000000000000000011', '0x0000000000000000000000000000000000000011', 'eth', 17),
	('eth-0x000000000000000000000000000000000000000f', '0x000000000000000000000000000000000000000f', 'eth', 15),
	('eth-0x000000000000000000000000000000000000000b', '0x000000000000000000000000000000000000000b', 'eth', 11),
	('eth-0x0000000000000000000000000000000000000001', '0x0000000000000000000000000000000000000001', 'eth', 241),
	('eth-0x0000000000000000000000000000000000000005', '0x0000000000000000000000000000000000000005', 'eth', 5),
	('eth-0x0000000000000000000000000000000000000007', '0x0000000000000000000000000000000000000007', 'eth', 7),
	('eth-0x0000000000000000000000000000000000000003', '0x0000000000000000000000000000000000000003', 'eth', 3),
	('eth-0x0000000000000000000000000000000000000013', '0x0000000000000000000000000000000000000013', 'eth', 19),
	('eth-0x000000000000000000000000000000000000000d', '0x000000000000000000000000000000000000000d', 'eth', 13),
	('eth-0x0000000000000000000000000000000000000017', '0x0000000000000000000000000000000000000017', 'eth', 23),
	('eth-0x000000000000000000000000000000000000001d', '0x000000000000000000000000000000000000001d', 'eth', 29),
	('eth-0x0000000000000000000000000000000000000019', '0x0000000000000000000000000000000000000019', 'eth', 25),
	('eth-0x000000000000000000000000000000000000001b', '0x000000000000000000000000000000000000001b', 'eth', 27),
	('eth-0x0000000000000000000000000000000000000015', '0x0000000000000000000000000000000000000015', 'eth', 21),
	('bsc-0x0000000000000000000000000000000000000005', '0x0000000000000000000000000000000000000005', 'bsc', 5),
	('bsc-0x000000000000000000000000000000000000000d', '0x000000000000000000000000000000000000000d', 'bsc', 13),
	('bsc-0x0000000000000000000000000000000000000013', '0x0000000000000000000000000000000000000013', 'bsc', 19),
	('bsc-0x000000000000000000000000000000000000000b', '0x000000000000000000000000000000000000000b', 'bsc', 11),
	('bsc-0x0000000000000000000000000000000000000003', '0x0000000000000000000000000000000000000003', 'bsc', 3),
	('bsc-0x0000000000000000000000000000000000000009', '0x0000000000000000000000000000000000000009', 'bsc', 9),
	('bsc-0x0000000000000000000000000000000000000007', '0x0000000000000000000000000000000000000007', 'bsc', 7),
	('bsc-0x000000000000000000000000000000000000000f', '0x000000000000000000000000000000000000000f', 'bsc', 15),
	('bsc-0x0000000000000000000000000000000000000011', '0x0000000000000000000000000000000000000011', 'bsc', 17),
	('bsc-0x0000000000000000000000000000000000000001', '0x0000000000000000000000000000000000000001', 'bsc', 241),
	('bsc-0x000000000000000000000000000000000000001d', '0x000000000000000000000000000000000000001d', 'bsc', 29),
	('bsc-0x0000000000000000000000000000000000000017', '0x0000000000000000000000000000000000000017', 'bsc', 23),
	('bsc-0x0000000000000000000000000000000000000019', '0x0000000000000000000000000000000000000019', 'bsc', 25),
	('bsc-0x000000000000000000000000000000000000001b', '0x000000000000000000000000000000000000001b', 'bsc', 27),
	('bsc-0x0000000000000000000000000000000000000015', '0x0000000000000000000000000000000000000015', 'bsc', 21);
INSERT INTO public.blocks VALUES
	('eth', 5),
	('eth', 6),
	('eth', 7),
	('eth', 8),
	('eth', 9),
	('eth', 10),
	('eth', 11),
	('eth', 12),
	('eth', 13),
	('eth', 14),
	('eth', 15),
	('eth', 16),
	('eth', 17),
	('eth', 18),
	('eth', 19),
	('eth', 20),
	('eth', 21),
	('eth', 22),
	('eth', 23),
	('eth', 24),
	('eth', 25),
	('eth', 26),
	('eth', 27),
	('eth', 28),
	('eth', 29),
	('eth', 30);
INSERT INTO public.logs VALUES
	('eth', 5, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000005'),
	('eth', 6, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000006'),
	('eth', 7, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000007'),
	('eth', 8, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000008'),
	('eth', 9, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000009'),
	('eth', 10, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000a'),
	('eth', 11, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000b'),
	('eth', 12, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000c'),
	('eth', 13, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000d'),
	('eth', 14, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000e'),
	('eth', 15, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000000f'),
	('eth', 16, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000010'),
	('eth', 17, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000011'),
	('eth', 18, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000012'),
	('eth', 19, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000013'),
	('eth', 20, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000014'),
	('eth', 21, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000015'),
	('eth', 22, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000016'),
	('eth', 23, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000017'),
	('eth', 24, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000018'),
	('eth', 25, 0, 0, '0x0000000000000000000000000000000000000000000000000000000000000019'),
	('eth', 26, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000001a'),
	('eth', 27, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000001b'),
	('eth', 28, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000001c'),
	('eth', 29, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000001d'),
	('eth', 30, 0, 0, '0x000000000000000000000000000000000000000000000000000000000000001e');
INSERT INTO public.retired VALUES
	('eth', 1, '2023-11-14 22:13:21+00', '0x0000000000000000000000000000000000000000000000000000000000000001', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 1),
	('eth', 2, '2023-11-14 22:13:22+00', '0x0000000000000000000000000000000000000000000000000000000000000002', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 2),
	('eth', 3, '2023-11-14 22:13:23+00', '0x0000000000000000000000000000000000000000000000000000000000000003', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000003', 3),
	('eth', 4, '2023-11-14 22:13:24+00', '0x0000000000000000000000000000000000000000000000000000000000000004', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 4),
	('eth', 5, '2023-11-14 22:13:25+00', '0x0000000000000000000000000000000000000000000000000000000000000005', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000005', 5),
	('eth', 6, '2023-11-14 22:13:26+00', '0x0000000000000000000000000000000000000000000000000000000000000006', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 6),
	('eth', 7, '2023-11-14 22:13:27+00', '0x0000000000000000000000000000000000000000000000000000000000000007', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000007', 7),
	('eth', 8, '2023-11-14 22:13:28+00', '0x0000000000000000000000000000000000000000000000000000000000000008', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 8),
	('eth', 9, '2023-11-14 22:13:29+00', '0x0000000000000000000000000000000000000000000000000000000000000009', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000009', 9),
	('eth', 10, '2023-11-14 22:13:30+00', '0x000000000000000000000000000000000000000000000000000000000000000a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 10),
	('eth', 11, '2023-11-14 22:13:31+00', '0x000000000000000000000000000000000000000000000000000000000000000b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000b', 11),
	('eth', 12, '2023-11-14 22:13:32+00', '0x000000000000000000000000000000000000000000000000000000000000000c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 12),
	('eth', 13, '2023-11-14 22:13:33+00', '0x000000000000000000000000000000000000000000000000000000000000000d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000d', 13),
	('eth', 14, '2023-11-14 22:13:34+00', '0x000000000000000000000000000000000000000000000000000000000000000e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 14),
	('eth', 15, '2023-11-14 22:13:35+00', '0x000000000000000000000000000000000000000000000000000000000000000f', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000f', 15),
	('eth', 16, '2023-11-14 22:13:36+00', '0x0000000000000000000000000000000000000000000000000000000000000010', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 16),
	('eth', 17, '2023-11-14 22:13:37+00', '0x0000000000000000000000000000000000000000000000000000000000000011', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000011', 17),
	('eth', 18, '2023-11-14 22:13:38+00', '0x0000000000000000000000000000000000000000000000000000000000000012', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 18),
	('eth', 19, '2023-11-14 22:13:39+00', '0x0000000000000000000000000000000000000000000000000000000000000013', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000013', 19),
	('eth', 20, '2023-11-14 22:13:40+00', '0x0000000000000000000000000000000000000000000000000000000000000014', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 20);
INSERT INTO public.squid_undo OVERRIDING SYSTEM VALUE VALUES
	(99, 'account', '0x0000000000000000000000000000000000000017', NULL),
	(100, 'account', '0x000000000000000000000000000000000000001d', NULL),
	(101, 'account', '0x0000000000000000000000000000000000000015', NULL),
	(102, 'account', '0x000000000000000000000000000000000000001b', NULL),
	(103, 'account', '0x0000000000000000000000000000000000000019', NULL),
	(104, 'balance', 'eth-0x0000000000000000000000000000000000000017', NULL),
	(105, 'balance', 'eth-0x000000000000000000000000000000000000001d', NULL),
	(106, 'balance', 'eth-0x0000000000000000000000000000000000000019', NULL),
	(107, 'balance', 'eth-0x000000000000000000000000000000000000001b', NULL),
	(108, 'balance', 'eth-0x0000000000000000000000000000000000000001', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,111)'),
	(109, 'balance', 'eth-0x0000000000000000000000000000000000000015', NULL),
	(138, 'balance', 'bsc-0x0000000000000000000000000000000000000001', NULL),
	(139, 'balance', 'bsc-0x0000000000000000000000000000000000000005', NULL),
	(140, 'balance', 'bsc-0x000000000000000000000000000000000000000d', NULL),
	(141, 'balance', 'bsc-0x0000000000000000000000000000000000000013', NULL),
	(142, 'balance', 'bsc-0x000000000000000000000000000000000000000b', NULL),
	(143, 'balance', 'bsc-0x0000000000000000000000000000000000000003', NULL),
	(144, 'balance', 'bsc-0x0000000000000000000000000000000000000009', NULL),
	(145, 'balance', 'bsc-0x0000000000000000000000000000000000000007', NULL),
	(146, 'balance', 'bsc-0x000000000000000000000000000000000000000f', NULL),
	(147, 'balance', 'bsc-0x0000000000000000000000000000000000000011', NULL),
	(149, 'balance', 'bsc-0x0000000000000000000000000000000000000001', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,111)'),
	(150, 'balance', 'bsc-0x000000000000000000000000000000000000001d', NULL),
	(151, 'balance', 'bsc-0x0000000000000000000000000000000000000017', NULL),
	(152, 'balance', 'bsc-0x0000000000000000000000000000000000000019', NULL),
	(153, 'balance', 'bsc-0x000000000000000000000000000000000000001b', NULL),
	(154, 'balance', 'bsc-0x0000000000000000000000000000000000000015', NULL);
INSERT INTO public.squid_undo_steps VALUES
	(98, 'eth_processor', 20, 30, 10, false),
	(137, 'bsc_processor', -1, 20, 20, true),
	(148, 'bsc_processor', 20, 30, 10, false);
INSERT INTO public.transfers VALUES
	('eth', 1, '2023-11-14 22:13:21+00', '0x0000000000000000000000000000000000000000000000000000000000000001', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 1),
	('eth', 2, '2023-11-14 22:13:22+00', '0x0000000000000000000000000000000000000000000000000000000000000002', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 2),
	('eth', 3, '2023-11-14 22:13:23+00', '0x0000000000000000000000000000000000000000000000000000000000000003', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000003', 3),
	('eth', 4, '2023-11-14 22:13:24+00', '0x0000000000000000000000000000000000000000000000000000000000000004', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 4),
	('eth', 5, '2023-11-14 22:13:25+00', '0x0000000000000000000000000000000000000000000000000000000000000005', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000005', 5),
	('eth', 6, '2023-11-14 22:13:26+00', '0x0000000000000000000000000000000000000000000000000000000000000006', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 6),
	('eth', 7, '2023-11-14 22:13:27+00', '0x0000000000000000000000000000000000000000000000000000000000000007', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000007', 7),
	('eth', 8, '2023-11-14 22:13:28+00', '0x0000000000000000000000000000000000000000000000000000000000000008', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 8),
	('eth', 9, '2023-11-14 22:13:29+00', '0x0000000000000000000000000000000000000000000000000000000000000009', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000009', 9),
	('eth', 10, '2023-11-14 22:13:30+00', '0x000000000000000000000000000000000000000000000000000000000000000a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 10),
	('eth', 11, '2023-11-14 22:13:31+00', '0x000000000000000000000000000000000000000000000000000000000000000b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000b', 11),
	('eth', 12, '2023-11-14 22:13:32+00', '0x000000000000000000000000000000000000000000000000000000000000000c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 12),
	('eth', 13, '2023-11-14 22:13:33+00', '0x000000000000000000000000000000000000000000000000000000000000000d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000d', 13),
	('eth', 14, '2023-11-14 22:13:34+00', '0x000000000000000000000000000000000000000000000000000000000000000e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 14),
	('eth', 15, '2023-11-14 22:13:35+00', '0x000000000000000000000000000000000000000000000000000000000000000f', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000f', 15),
	('eth', 16, '2023-11-14 22:13:36+00', '0x0000000000000000000000000000000000000000000000000000000000000010', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 16),
	('eth', 17, '2023-11-14 22:13:37+00', '0x0000000000000000000000000000000000000000000000000000000000000011', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000011', 17),
	('eth', 18, '2023-11-14 22:13:38+00', '0x0000000000000000000000000000000000000000000000000000000000000012', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 18),
	('eth', 19, '2023-11-14 22:13:39+00', '0x0000000000000000000000000000000000000000000000000000000000000013', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000013', 19),
	('eth', 20, '2023-11-14 22:13:40+00', '0x0000000000000000000000000000000000000000000000000000000000000014', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 20),
	('eth', 21, '2023-11-14 22:13:41+00', '0x0000000000000000000000000000000000000000000000000000000000000015', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000015', 21),
	('eth', 22, '2023-11-14 22:13:42+00', '0x0000000000000000000000000000000000000000000000000000000000000016', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 22),
	('eth', 23, '2023-11-14 22:13:43+00', '0x0000000000000000000000000000000000000000000000000000000000000017', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000017', 23),
	('eth', 24, '2023-11-14 22:13:44+00', '0x0000000000000000000000000000000000000000000000000000000000000018', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 24),
	('eth', 25, '2023-11-14 22:13:45+00', '0x0000000000000000000000000000000000000000000000000000000000000019', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000019', 25),
	('eth', 26, '2023-11-14 22:13:46+00', '0x000000000000000000000000000000000000000000000000000000000000001a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 26),
	('eth', 27, '2023-11-14 22:13:47+00', '0x000000000000000000000000000000000000000000000000000000000000001b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001b', 27),
	('eth', 28, '2023-11-14 22:13:48+00', '0x000000000000000000000000000000000000000000000000000000000000001c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 28),
	('eth', 29, '2023-11-14 22:13:49+00', '0x000000000000000000000000000000000000000000000000000000000000001d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001d', 29),
	('eth', 30, '2023-11-14 22:13:50+00', '0x000000000000000000000000000000000000000000000000000000000000001e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 30),
	('bsc', 1, '2023-11-14 22:13:21+00', '0x0000000000000000000000000000000000000000000000000000000000000001', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 1),
	('bsc', 2, '2023-11-14 22:13:22+00', '0x0000000000000000000000000000000000000000000000000000000000000002', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 2),
	('bsc', 3, '2023-11-14 22:13:23+00', '0x0000000000000000000000000000000000000000000000000000000000000003', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000003', 3),
	('bsc', 4, '2023-11-14 22:13:24+00', '0x0000000000000000000000000000000000000000000000000000000000000004', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 4),
	('bsc', 5, '2023-11-14 22:13:25+00', '0x0000000000000000000000000000000000000000000000000000000000000005', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000005', 5),
	('bsc', 6, '2023-11-14 22:13:26+00', '0x0000000000000000000000000000000000000000000000000000000000000006', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 6),
	('bsc', 7, '2023-11-14 22:13:27+00', '0x0000000000000000000000000000000000000000000000000000000000000007', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000007', 7),
	('bsc', 8, '2023-11-14 22:13:28+00', '0x0000000000000000000000000000000000000000000000000000000000000008', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 8),
	('bsc', 9, '2023-11-14 22:13:29+00', '0x0000000000000000000000000000000000000000000000000000000000000009', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000009', 9),
	('bsc', 10, '2023-11-14 22:13:30+00', '0x000000000000000000000000000000000000000000000000000000000000000a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 10),
	('bsc', 11, '2023-11-14 22:13:31+00', '0x000000000000000000000000000000000000000000000000000000000000000b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000b', 11),
	('bsc', 12, '2023-11-14 22:13:32+00', '0x000000000000000000000000000000000000000000000000000000000000000c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 12),
	('bsc', 13, '2023-11-14 22:13:33+00', '0x000000000000000000000000000000000000000000000000000000000000000d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000d', 13),
	('bsc', 14, '2023-11-14 22:13:34+00', '0x000000000000000000000000000000000000000000000000000000000000000e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 14),
	('bsc', 15, '2023-11-14 22:13:35+00', '0x000000000000000000000000000000000000000000000000000000000000000f', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000000f', 15),
	('bsc', 16, '2023-11-14 22:13:36+00', '0x0000000000000000000000000000000000000000000000000000000000000010', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 16),
	('bsc', 17, '2023-11-14 22:13:37+00', '0x0000000000000000000000000000000000000000000000000000000000000011', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000011', 17),
	('bsc', 18, '2023-11-14 22:13:38+00', '0x0000000000000000000000000000000000000000000000000000000000000012', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 18),
	('bsc', 19, '2023-11-14 22:13:39+00', '0x0000000000000000000000000000000000000000000000000000000000000013', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000013', 19),
	('bsc', 20, '2023-11-14 22:13:40+00', '0x0000000000000000000000000000000000000000000000000000000000000014', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 20),
	('bsc', 21, '2023-11-14 22:13:41+00', '0x0000000000000000000000000000000000000000000000000000000000000015', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000015', 21),
	('bsc', 22, '2023-11-14 22:13:42+00', '0x0000000000000000000000000000000000000000000000000000000000000016', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 22),
	('bsc', 23, '2023-11-14 22:13:43+00', '0x0000000000000000000000000000000000000000000000000000000000000017', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000017', 23),
	('bsc', 24, '2023-11-14 22:13:44+00', '0x0000000000000000000000000000000000000000000000000000000000000018', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 24),
	('bsc', 25, '2023-11-14 22:13:45+00', '0x0000000000000000000000000000000000000000000000000000000000000019', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000019', 25),
	('bsc', 26, '2023-11-14 22:13:46+00', '0x000000000000000000000000000000000000000000000000000000000000001a', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 26),
	('bsc', 27, '2023-11-14 22:13:47+00', '0x000000000000000000000000000000000000000000000000000000000000001b', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001b', 27),
	('bsc', 28, '2023-11-14 22:13:48+00', '0x000000000000000000000000000000000000000000000000000000000000001c', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 28),
	('bsc', 29, '2023-11-14 22:13:49+00', '0x000000000000000000000000000000000000000000000000000000000000001d', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x000000000000000000000000000000000000001d', 29),
	('bsc', 30, '2023-11-14 22:13:50+00', '0x000000000000000000000000000000000000000000000000000000000000001e', 0, '0x1111111111111111111111111111111111111111', '0x0000000000000000000000000000000000000000', '0x0000000000000000000000000000000000000001', 30);
SELECT pg_catalog.setval('bsc_processor.squid_forks_id_seq', 1799417780898, true);
SELECT pg_catalog.setval('eth_processor.squid_forks_id_seq', 1799417780285, true);
SELECT pg_catalog.setval('public.squid_undo_id_seq', 154, true);
ALTER TABLE ONLY bsc_processor.squid_blocks
    ADD CONSTRAINT squid_blocks_pkey PRIMARY KEY (number);
ALTER TABLE ONLY bsc_processor.squid_build
    ADD CONSTRAINT squid_build_pkey PRIMARY KEY (format);
ALTER TABLE ONLY bsc_processor.squid_forks
    ADD CONSTRAINT squid_forks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY bsc_processor.squid_misfits
    ADD CONSTRAINT squid_misfits_pkey PRIMARY KEY (chain, block_number, table_name, item, "position");
ALTER TABLE ONLY bsc_processor.squid_status
    ADD CONSTRAINT squid_status_pkey PRIMARY KEY (chain);
ALTER TABLE ONLY bsc_processor.squid_streams
    ADD CONSTRAINT squid_streams_pkey PRIMARY KEY (name);
ALTER TABLE ONLY bsc_processor.squid_withdrawn
    ADD CONSTRAINT squid_withdrawn_pkey PRIMARY KEY (number);
ALTER TABLE ONLY eth_processor.squid_blocks
    ADD CONSTRAINT squid_blocks_pkey PRIMARY KEY (number);
ALTER TABLE ONLY eth_processor.squid_build
    ADD CONSTRAINT squid_build_pkey PRIMARY KEY (format);
ALTER TABLE ONLY eth_processor.squid_forks
    ADD CONSTRAINT squid_forks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY eth_processor.squid_misfits
    ADD CONSTRAINT squid_misfits_pkey PRIMARY KEY (chain, block_number, table_name, item, "position");
ALTER TABLE ONLY eth_processor.squid_status
    ADD CONSTRAINT squid_status_pkey PRIMARY KEY (chain);
ALTER TABLE ONLY eth_processor.squid_streams
    ADD CONSTRAINT squid_streams_pkey PRIMARY KEY (name);
ALTER TABLE ONLY eth_processor.squid_withdrawn
    ADD CONSTRAINT squid_withdrawn_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.account
    ADD CONSTRAINT account_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.added
    ADD CONSTRAINT added_pkey PRIMARY KEY (chain, block_number, log_index);
ALTER TABLE ONLY public.balance
    ADD CONSTRAINT balance_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (chain, block_number);
ALTER TABLE ONLY public.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (chain, block_number, log_index);
ALTER TABLE ONLY public.retired
    ADD CONSTRAINT retired_pkey PRIMARY KEY (chain, block_number, log_index);
ALTER TABLE ONLY public.squid_undo
    ADD CONSTRAINT squid_undo_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.squid_undo_steps
    ADD CONSTRAINT squid_undo_steps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.squid_undo_turn
    ADD CONSTRAINT squid_undo_turn_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.transfers
    ADD CONSTRAINT transfers_pkey PRIMARY KEY (chain, block_number, log_index);
CREATE INDEX squid_account_key_a95df0af ON public.account USING btree (key);
CREATE UNIQUE INDEX squid_account_label_6e3512df ON public.account USING btree (label);
CREATE INDEX squid_balance_account_id_44e98e13 ON public.balance USING btree (account_id);
CREATE INDEX squid_balance_chain_050336d3 ON public.balance USING btree (chain);
CREATE INDEX squid_undo_open ON public.squid_undo_steps USING btree (id) WHERE (NOT is_final);
CREATE INDEX squid_undo_open_by_chain ON public.squid_undo_steps USING btree (state_schema, last) WHERE (NOT is_final);
CREATE TRIGGER squid_track AFTER INSERT OR DELETE OR UPDATE ON public.account FOR EACH ROW WHEN ((current_setting('squid.track'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_track();
CREATE TRIGGER squid_track AFTER INSERT OR DELETE OR UPDATE ON public.balance FOR EACH ROW WHEN ((current_setting('squid.track'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_track();
ALTER TABLE ONLY public.balance
    ADD CONSTRAINT squid_balance_account_id_a3d8cc94 FOREIGN KEY (account_id) REFERENCES public.account(id) DEFERRABLE INITIALLY DEFERRED;
