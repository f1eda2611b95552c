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
CREATE FUNCTION public.squid_adopt(of_entity text, of_key text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    at_block bigint := nullif(current_setting('squid.block'), '');
begin
    delete from squid_undo where (entity, key, change) = (of_entity, of_key, 'O');
    if found and at_block is not null then
        insert into squid_undo (chain, block, entity, key, change)
        values (current_setting('squid.chain'), at_block, of_entity, of_key, 'I');
    end if;
    return found;
end $$;
CREATE FUNCTION public.squid_begin(me text, at_block bigint, new_mark bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    watch boolean;
begin
    if new_mark is not null then
        delete from squid_undo claim using squid_undo own
        where own.chain = me and own.block <= new_mark and own.change = 'I'
            and (claim.entity, claim.key, claim.change) = (own.entity, own.key, 'C')
            and not exists (
                select from squid_undo later
                where (later.entity, later.key, later.change) = (own.entity, own.key, 'I') and later.id > own.id
            );
        update squid_undo set block = null where chain = me and block <= new_mark and change = 'C';
        delete from squid_undo where chain = me and block <= new_mark;
        -- What kept an ownerless row is older than its entry. Once all that is final, so is the row.
        delete from squid_undo
        where chain = '' and id < all (select id from squid_undo where block is not null order by id limit 1);
    end if;
    select coalesce(min(chain) <> me or max(chain) <> me, false) into watch from squid_undo;
    perform set_config('squid.chain', me, true),
        set_config('squid.block', coalesce(at_block::text, ''), true),
        set_config('squid.watch', watch::text, true),
        set_config('squid.track', (watch or at_block is not null)::text, true);
end $$;
CREATE FUNCTION public.squid_claim() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    me text := current_setting('squid.chain');
    this text := tg_table_name;
    changes "char"[];
    chains text[];
begin
    select array_agg(change), array_agg(chain) into changes, chains from squid_undo where (entity, key) = (this, new.id);
    if 'O' = any (changes) then
        perform squid_adopt(this, new.id);
    elsif 'I' = any (changes) and me <> all (chains) then
        insert into squid_undo (chain, block, entity, key, change, image)
        values (me, nullif(current_setting('squid.block'), '')::bigint, this, new.id, 'C', new::text);
    end if;
    return new;
end $$;
CREATE FUNCTION public.squid_restore(of_entity text, image text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $_$
declare
    target text := format('%I.%I', current_schema(), of_entity);
begin
    execute (
        select format('insert into %1$s select * from cast($1 as %1$s) on conflict (id) do update set %2$s',
            target, string_agg(format('%1$I = excluded.%1$I', attname), ', '))
        from pg_attribute where attrelid = target::regclass and attnum > 0 and not attisdropped
    ) using image;
end $_$;
CREATE FUNCTION public.squid_roll_back(me text, kept bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $$
declare
    drops text;
    creations text;
begin
    perform squid_unwind(me, kept);
exception when unique_violation then
    select string_agg('drop index ' || indexrelid::regclass, '; '), string_agg(pg_get_indexdef(indexrelid), '; ')
    into drops, creations
    from pg_index join pg_class on oid = indrelid
    where indisunique and relnamespace = (select oid from pg_namespace where nspname = current_schema())
        and relname in (select entity from squid_undo where chain = me and block > kept)
        and not exists (select from pg_constraint where conindid = indexrelid);
    if drops is null then
        raise;
    end if;
    execute drops;
    perform squid_unwind(me, kept);
    -- An index cannot be built while checks of its table's rows are pending.
    set constraints all immediate;
    set constraints all deferred;
    execute creations;
end $$;
CREATE FUNCTION public.squid_sweep(me text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    AS $_$
declare
    link record;
    kept bigint;
    more boolean := true;
    doomed text;
begin
    while more loop
        more := false;
        for link in
            select parent.relname::text as parent, child.relname::text as child, conrelid::regclass as holder, attname
            from pg_constraint
            join pg_class parent on parent.oid = confrelid
            join pg_class child on child.oid = conrelid
            join pg_attribute on (attrelid, attnum) = (conrelid, conkey[1])
            where contype = 'f' and parent.relnamespace = (select oid from pg_namespace where nspname = current_schema())
                and parent.relname in (select entity from squid_undo where chain = '' and change = 'O')
        loop
            execute format(
                $sql$ update squid_undo lone set change = 'K'
                where chain = '' and change = 'O' and entity = $1 and (exists (
                    select from %1$s holder where holder.%2$I = lone.key and not exists (
                        select from squid_undo
                        where (entity, key, change) = ($2, to_jsonb(holder) ->> 'id', 'O') offset 0
                    ) offset 0
                ) or lone.key in (
                    select (image::%1$s).%2$I from squid_undo where entity = $2 and chain <> $3 and image is not null
                )) $sql$, link.holder, link.attname
            ) using link.parent, link.child, me;
            get diagnostics kept = row_count;
            more := more or kept > 0;
        end loop;
    end loop;
    for doomed in select distinct entity from squid_undo where chain = '' and change = 'O' loop
        execute format(
            $sql$ delete from %I
            where id = any (array(select key from squid_undo where chain = '' and change = 'O' and entity = $1)) $sql$,
            doomed
        ) using doomed;
    end loop;
    delete from squid_undo where chain = '' and change = 'O';
    update squid_undo set id = default, change = 'O' where chain = '' and change = 'K';
end $_$;
CREATE FUNCTION public.squid_track() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    me text := current_setting('squid.chain');
    at_block bigint := nullif(current_setting('squid.block'), '');
    this text := tg_table_name;
    before text := case when tg_op <> 'INSERT' then old::text end;
    rival record;
begin
    if tg_op = 'UPDATE' and before = new::text then
        return null;
    end if;
    if current_setting('squid.watch')::boolean then
        select chain, key into rival from squid_undo
        where entity = this and key in (old.id, new.id) and chain not in (me, '')
            and (change <> 'C' or tg_op = 'DELETE')
        limit 1;
        if found then
            raise 'chains % and % both change the row % of table %, so neither could undo a reorg exactly',
                rival.chain, me, quote_literal(rival.key), this
                using hint = 'Keep a row per chain: put the chain''s name into the id.';
        end if;
        perform squid_adopt(this, old.id);
    end if;
    if at_block is null then
        return null;
    end if;
    if before is not null then
        insert into squid_undo (chain, block, entity, key, change, image)
        values (me, at_block, this, old.id, case when old.id = new.id then 'U' else 'D' end::"char", before);
    end if;
    if tg_op <> 'DELETE' and old.id is distinct from new.id then
        insert into squid_undo (chain, block, entity, key, change) values (me, at_block, this, new.id, 'I');
    end if;
    return null;
end $$;
CREATE FUNCTION public.squid_unwind(me text, kept bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'public', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
    entry squid_undo;
    heir squid_undo;
    unswept boolean := false;
    -- With a second unique index, the steps in between matter: a value must be freed before it is restored.
    stepwise text[] := array(
        select relname::text from pg_index join pg_class on oid = indrelid
        where indisunique and not indisprimary
            and relnamespace = (select oid from pg_namespace where nspname = current_schema())
    );
begin
    for entry in select * from squid_undo where chain = me and block > kept order by id desc loop
        delete from squid_undo where id = entry.id;
        if entry.change in ('U', 'D') then
            if entry.entity <> all (stepwise) then
                continue when exists (
                    select from squid_undo
                    where (entity, key) = (entry.entity, entry.key) and change in ('U', 'D') and block > kept
                );
            elsif unswept then
                perform squid_sweep(me);
                unswept := false;
            end if;
            delete from squid_undo where (entity, key, change) = (entry.entity, entry.key, 'O');
            perform squid_restore(entry.entity, entry.image);
        elsif entry.change = 'I' then
            select * into heir from squid_undo
            where (entity, key, change) = (entry.entity, entry.key, 'C') order by id + 0 limit 1;
            if not found then
                insert into squid_undo (chain, entity, key, change) values ('', entry.entity, entry.key, 'O');
                unswept := true;
                continue;
            end if;
            perform squid_restore(heir.entity, heir.image);
            if heir.block is null then
                delete from squid_undo where (entity, key, change) = (entry.entity, entry.key, 'C');
            else
                update squid_undo set change = 'I', image = null where id = heir.id;
            end if;
        end if;
    end loop;
    perform squid_sweep(me);
end $$;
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
CREATE TABLE eth_processor.squid_blocks (
    number bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE eth_processor.squid_build (
    format integer NOT NULL,
    build jsonb NOT NULL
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
    chain text NOT NULL COLLATE pg_catalog."C",
    block bigint,
    entity text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    change "char" NOT NULL,
    image text
);
ALTER TABLE public.squid_undo ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.squid_undo_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
	(1, '{"gaps": [], "definition": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}]}, "superseded": null, "retiredTables": [], "retiredCoverage": []}');
INSERT INTO bsc_processor.squid_status VALUES
	('bsc', 1, 30, '0x020000000000000000000000000000000000000000000000000000000000001e', 20, '0x0200000000000000000000000000000000000000000000000000000000000014', '{"block": {"hash": "0x0200000000000000000000000000000000000000000000000000000000000014", "number": 20}, "chainId": null}', NULL, false, true, 30, 'portal-0', NULL, 30, '2027-01-04 16:33:25.369082+00');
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
	(1, '{"gaps": [{"list": "logs", "range": {"to": 20, "from": 1}, "table": "added", "tables": ["added"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "definition": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number"], "name": "blocks", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}], "meaning": "raw evm blocks"}, {"key": ["chain", "block_number", "log_index"], "name": "logs", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "transaction_index", "type": "integer", "nullable": true, "unbounded": false}, {"name": "data", "type": "hex", "nullable": true, "unbounded": true}], "meaning": "raw evm logs"}, {"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}, {"key": ["chain", "block_number", "log_index"], "name": "added", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 5}, "table": null, "tables": ["logs", "blocks"], "factory": null, "filters": {"address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "added", "tables": ["added"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}]}, "superseded": {"kind": "evm", "schema": "public", "tables": [{"key": ["chain", "block_number"], "name": "blocks", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}], "meaning": "raw evm blocks"}, {"key": ["chain", "block_number", "log_index"], "name": "logs", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "transaction_index", "type": "integer", "nullable": true, "unbounded": false}, {"name": "data", "type": "hex", "nullable": true, "unbounded": true}], "meaning": "raw evm logs"}, {"key": ["chain", "block_number", "log_index"], "name": "transfers", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "from", "type": "hex", "nullable": false, "unbounded": false}, {"name": "to", "type": "hex", "nullable": false, "unbounded": false}, {"name": "value", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed from, address indexed to, uint256 value)"}, {"key": ["chain", "block_number", "log_index"], "name": "retired", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}], "indexes": [{"kind": "ordered", "table": "transfers", "columns": ["to"]}], "coverage": [{"list": "logs", "range": {"to": null, "from": 5}, "table": null, "tables": ["logs", "blocks"], "factory": null, "filters": {"address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "transfers", "tables": ["transfers"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"], "address": ["0x1111111111111111111111111111111111111111"]}, "relations": []}, {"list": "logs", "range": {"to": null, "from": 1}, "table": "retired", "tables": ["retired"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}], "entities": [{"name": "account", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "label", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "key", "type": "bytea", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "unique", "table": "account", "columns": ["label"]}, {"kind": "ordered", "table": "account", "columns": ["key"]}]}, {"name": "balance", "columns": [{"name": "id", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "account_id", "type": "text", "cascade": false, "nullable": false, "references": "account"}, {"name": "chain", "type": "text", "cascade": false, "nullable": false, "references": null}, {"name": "value", "type": "numeric", "cascade": false, "nullable": false, "references": null}], "indexes": [{"kind": "longText", "table": "balance", "columns": ["chain"]}, {"kind": "ordered", "table": "balance", "columns": ["account_id"]}]}], "mappings": [{"file": "balances.sql", "statements": [{"line": 1, "text": "insert into account\nselect distinct \"to\", upper(\"to\"), decode(substr(\"to\", 3), ''hex'') from batch_transfers\non conflict do nothing"}, {"line": 5, "text": "insert into balance\nselect chain || ''-'' || \"to\", \"to\", chain, sum(value) from batch_transfers group by chain, \"to\"\non conflict (id) do update set value = balance.value + excluded.value"}]}]}, "retiredTables": [{"key": ["chain", "block_number", "log_index"], "name": "retired", "columns": [{"name": "chain", "type": "code", "nullable": false, "unbounded": false}, {"name": "block_number", "type": "bigInt", "nullable": false, "unbounded": false}, {"name": "block_timestamp", "type": "time", "nullable": false, "unbounded": false}, {"name": "transaction_hash", "type": "hex", "nullable": false, "unbounded": false}, {"name": "log_index", "type": "integer", "nullable": false, "unbounded": false}, {"name": "address", "type": "hex", "nullable": false, "unbounded": false}, {"name": "a", "type": "hex", "nullable": false, "unbounded": false}, {"name": "b", "type": "hex", "nullable": false, "unbounded": false}, {"name": "c", "type": "numeric", "nullable": false, "unbounded": false}], "meaning": "event Transfer(address indexed a, address indexed b, uint256 c)"}], "retiredCoverage": [{"list": "logs", "range": {"to": 20, "from": 1}, "table": "retired", "tables": ["retired"], "factory": null, "filters": {"topic0": ["0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"]}, "relations": []}]}');
INSERT INTO eth_processor.squid_status VALUES
	('eth', 2, 30, '0x010000000000000000000000000000000000000000000000000000000000001e', 20, '0x0100000000000000000000000000000000000000000000000000000000000014', '{"block": {"hash": "0x0100000000000000000000000000000000000000000000000000000000000014", "number": 20}, "chainId": null}', NULL, false, true, 30, 'portal-0', NULL, 152, '2027-01-04 16:33:25.232563+00');
INSERT INTO public.account VALUES
	('0x0000000000000000000000000000000000000001', '0X0000000000000000000000000000000000000001', '\x0000000000000000000000000000000000000001'),
	('0x0000000000000000000000000000000000000003', '0X0000000000000000000000000000000000000003', '\x0000000000000000000000000000000000000003'),
	('0x0000000000000000000000000000000000000011', '0X0000000000000000000000000000000000000011', '\x0000000000000000000000000000000000000011'),
	('0x0000000000000000000000000000000000000009', '0X0000000000000000000000000000000000000009', '\x0000000000000000000000000000000000000009'),
	('0x000000000000000000000000000000000000000f', '0X000000000000000000000000000000000000000F', '\x000000000000000000000000000000000000000f'),
	('0x0000000000000000000000000000000000000005', '0X0000000000000000000000000000000000000005', '\x0000000000000000000000000000000000000005'),
	('0x000000000000000000000000000000000000000d', '0X000000000000000000000000000000000000000D', '\x000000000000000000000000000000000000000d'),
	('0x0000000000000000000000000000000000000007', '0X0000000000000000000000000000000000000007', '\x0000000000000000000000000000000000000007'),
	('0x0000000000000000000000000000000000000013', '0X0000000000000000000000000000000000000013', '\x0000000000000000000000000000000000000013'),
	('0x000000000000000000000000000000000000000b', '0X000000000000000000000000000000000000000B', '\x000000000000000000000000000000000000000b'),
	('0x0000000000000000000000000000000000000015', '0X0000000000000000000000000000000000000015', '\x0000000000000000000000000000000000000015'),
	('0x0000000000000000000000000000000000000017', '0X0000000000000000000000000000000000000017', '\x0000000000000000000000000000000000000017'),
	('0x0000000000000000000000000000000000000019', '0X0000000000000000000000000000000000000019', '\x0000000000000000000000000000000000000019'),
	('0x000000000000000000000000000000000000001b', '0X000000000000000000000000000000000000001B', '\x000000000000000000000000000000000000001b'),
	('0x000000000000000000000000000000000000001d', '0X000000000000000000000000000000000000001D', '\x000000000000000000000000000000000000001d');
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
	('eth-0x0000000000000000000000000000000000000003', '0x0000000000000000000000000000000000000003', 'eth', 3),
	('eth-0x0000000000000000000000000000000000000009', '0x0000000000000000000000000000000000000009', 'eth', 9),
	('eth-0x0000000000000000000000000000000000000011', '0x0000000000000000000000000000000000000011', 'eth', 17),
	('eth-0x000000000000000000000000000000000000000f', '0x000000000000000000000000000000000000000f', 'eth', 15),
	('eth-0x000000000000000000000000000000000000000b', '0x000000000000000000000000000000000000000b', 'eth', 11),
	('eth-0x0000000000000000000000000000000000000005', '0x0000000000000000000000000000000000000005', 'eth', 5),
	('eth-0x0000000000000000000000000000000000000007', '0x0000000000000000000000000000000000000007', 'eth', 7),
	('eth-0x0000000000000000000000000000000000000013', '0x0000000000000000000000000000000000000013', 'eth', 19),
	('eth-0x000000000000000000000000000000000000000d', '0x000000000000000000000000000000000000000d', 'eth', 13),
	('eth-0x0000000000000000000000000000000000000015', '0x0000000000000000000000000000000000000015', 'eth', 21),
	('eth-0x0000000000000000000000000000000000000017', '0x0000000000000000000000000000000000000017', 'eth', 23),
	('eth-0x0000000000000000000000000000000000000019', '0x0000000000000000000000000000000000000019', 'eth', 25),
	('eth-0x000000000000000000000000000000000000001b', '0x000000000000000000000000000000000000001b', 'eth', 27),
	('eth-0x0000000000000000000000000000000000000001', '0x0000000000000000000000000000000000000001', 'eth', 241),
	('eth-0x000000000000000000000000000000000000001d', '0x000000000000000000000000000000000000001d', 'eth', 29),
	('bsc-0x0000000000000000000000000000000000000005', '0x0000000000000000000000000000000000000005', 'bsc', 5),
	('bsc-0x000000000000000000000000000000000000000d', '0x000000000000000000000000000000000000000d', 'bsc', 13),
	('bsc-0x0000000000000000000000000000000000000013', '0x0000000000000000000000000000000000000013', 'bsc', 19),
	('bsc-0x000000000000000000000000000000000000000b', '0x000000000000000000000000000000000000000b', 'bsc', 11),
	('bsc-0x0000000000000000000000000000000000000003', '0x0000000000000000000000000000000000000003', 'bsc', 3),
	('bsc-0x0000000000000000000000000000000000000009', '0x0000000000000000000000000000000000000009', 'bsc', 9),
	('bsc-0x0000000000000000000000000000000000000007', '0x0000000000000000000000000000000000000007', 'bsc', 7),
	('bsc-0x000000000000000000000000000000000000000f', '0x000000000000000000000000000000000000000f', 'bsc', 15),
	('bsc-0x0000000000000000000000000000000000000011', '0x0000000000000000000000000000000000000011', 'bsc', 17),
	('bsc-0x0000000000000000000000000000000000000015', '0x0000000000000000000000000000000000000015', 'bsc', 21),
	('bsc-0x0000000000000000000000000000000000000017', '0x0000000000000000000000000000000000000017', 'bsc', 23),
	('bsc-0x0000000000000000000000000000000000000019', '0x0000000000000000000000000000000000000019', 'bsc', 25),
	('bsc-0x000000000000000000000000000000000000001b', '0x000000000000000000000000000000000000001b', 'bsc', 27),
	('bsc-0x000000000000000000000000000000000000001d', '0x000000000000000000000000000000000000001d', 'bsc', 29),
	('bsc-0x0000000000000000000000000000000000000001', '0x0000000000000000000000000000000000000001', 'bsc', 241);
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
	(26, 'eth', 21, 'account', '0x0000000000000000000000000000000000000015', 'I', NULL),
	(27, 'eth', 21, 'balance', 'eth-0x0000000000000000000000000000000000000015', 'I', NULL),
	(28, 'eth', 22, 'balance', 'eth-0x0000000000000000000000000000000000000001', 'U', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,111)'),
	(29, 'eth', 23, 'account', '0x0000000000000000000000000000000000000017', 'I', NULL),
	(30, 'eth', 23, 'balance', 'eth-0x0000000000000000000000000000000000000017', 'I', NULL),
	(31, 'eth', 24, 'balance', 'eth-0x0000000000000000000000000000000000000001', 'U', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,133)'),
	(32, 'eth', 25, 'account', '0x0000000000000000000000000000000000000019', 'I', NULL),
	(33, 'eth', 25, 'balance', 'eth-0x0000000000000000000000000000000000000019', 'I', NULL),
	(34, 'eth', 26, 'balance', 'eth-0x0000000000000000000000000000000000000001', 'U', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,157)'),
	(35, 'eth', 27, 'account', '0x000000000000000000000000000000000000001b', 'I', NULL),
	(36, 'eth', 27, 'balance', 'eth-0x000000000000000000000000000000000000001b', 'I', NULL),
	(37, 'eth', 28, 'balance', 'eth-0x0000000000000000000000000000000000000001', 'U', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,183)'),
	(38, 'eth', 29, 'account', '0x000000000000000000000000000000000000001d', 'I', NULL),
	(39, 'eth', 29, 'balance', 'eth-0x000000000000000000000000000000000000001d', 'I', NULL),
	(40, 'eth', 30, 'balance', 'eth-0x0000000000000000000000000000000000000001', 'U', '(eth-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,eth,211)'),
	(41, 'bsc', 21, 'account', '0x0000000000000000000000000000000000000015', 'C', '(0x0000000000000000000000000000000000000015,0X0000000000000000000000000000000000000015,"\\x0000000000000000000000000000000000000015")'),
	(42, 'bsc', 21, 'balance', 'bsc-0x0000000000000000000000000000000000000015', 'I', NULL),
	(43, 'bsc', 22, 'balance', 'bsc-0x0000000000000000000000000000000000000001', 'U', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,111)'),
	(44, 'bsc', 23, 'account', '0x0000000000000000000000000000000000000017', 'C', '(0x0000000000000000000000000000000000000017,0X0000000000000000000000000000000000000017,"\\x0000000000000000000000000000000000000017")'),
	(45, 'bsc', 23, 'balance', 'bsc-0x0000000000000000000000000000000000000017', 'I', NULL),
	(46, 'bsc', 24, 'balance', 'bsc-0x0000000000000000000000000000000000000001', 'U', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,133)'),
	(47, 'bsc', 25, 'account', '0x0000000000000000000000000000000000000019', 'C', '(0x0000000000000000000000000000000000000019,0X0000000000000000000000000000000000000019,"\\x0000000000000000000000000000000000000019")'),
	(48, 'bsc', 25, 'balance', 'bsc-0x0000000000000000000000000000000000000019', 'I', NULL),
	(49, 'bsc', 26, 'balance', 'bsc-0x0000000000000000000000000000000000000001', 'U', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,157)'),
	(50, 'bsc', 27, 'account', '0x000000000000000000000000000000000000001b', 'C', '(0x000000000000000000000000000000000000001b,0X000000000000000000000000000000000000001B,"\\x000000000000000000000000000000000000001b")'),
	(51, 'bsc', 27, 'balance', 'bsc-0x000000000000000000000000000000000000001b', 'I', NULL),
	(52, 'bsc', 28, 'balance', 'bsc-0x0000000000000000000000000000000000000001', 'U', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,183)'),
	(53, 'bsc', 29, 'account', '0x000000000000000000000000000000000000001d', 'C', '(0x000000000000000000000000000000000000001d,0X000000000000000000000000000000000000001D,"\\x000000000000000000000000000000000000001d")'),
	(54, 'bsc', 29, 'balance', 'bsc-0x000000000000000000000000000000000000001d', 'I', NULL),
	(55, 'bsc', 30, 'balance', 'bsc-0x0000000000000000000000000000000000000001', 'U', '(bsc-0x0000000000000000000000000000000000000001,0x0000000000000000000000000000000000000001,bsc,211)');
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
SELECT pg_catalog.setval('public.squid_undo_id_seq', 55, true);
ALTER TABLE ONLY bsc_processor.squid_blocks
    ADD CONSTRAINT squid_blocks_pkey PRIMARY KEY (number);
ALTER TABLE ONLY bsc_processor.squid_build
    ADD CONSTRAINT squid_build_pkey PRIMARY KEY (format);
ALTER TABLE ONLY bsc_processor.squid_status
    ADD CONSTRAINT squid_status_pkey PRIMARY KEY (chain);
ALTER TABLE ONLY eth_processor.squid_blocks
    ADD CONSTRAINT squid_blocks_pkey PRIMARY KEY (number);
ALTER TABLE ONLY eth_processor.squid_build
    ADD CONSTRAINT squid_build_pkey PRIMARY KEY (format);
ALTER TABLE ONLY eth_processor.squid_status
    ADD CONSTRAINT squid_status_pkey PRIMARY KEY (chain);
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
ALTER TABLE ONLY public.transfers
    ADD CONSTRAINT transfers_pkey PRIMARY KEY (chain, block_number, log_index);
CREATE INDEX squid_account_key_a95df0af ON public.account USING btree (key);
CREATE UNIQUE INDEX squid_account_label_6e3512df ON public.account USING btree (label);
CREATE INDEX squid_balance_account_id_44e98e13 ON public.balance USING btree (account_id);
CREATE INDEX squid_balance_chain_c46e7236 ON public.balance USING spgist (chain);
CREATE INDEX squid_transfers_to_6d31a1fc ON public.transfers USING btree ("to");
CREATE INDEX squid_undo_block ON public.squid_undo USING btree (chain, block);
CREATE INDEX squid_undo_row ON public.squid_undo USING btree (entity, key);
CREATE TRIGGER squid_claim BEFORE INSERT ON public.account FOR EACH ROW WHEN ((current_setting('squid.watch'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_claim();
CREATE TRIGGER squid_claim BEFORE INSERT ON public.balance FOR EACH ROW WHEN ((current_setting('squid.watch'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_claim();
CREATE TRIGGER squid_track AFTER INSERT OR DELETE OR UPDATE ON public.account FOR EACH ROW WHEN ((current_setting('squid.track'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_track();
CREATE TRIGGER squid_track AFTER INSERT OR DELETE OR UPDATE ON public.balance FOR EACH ROW WHEN ((current_setting('squid.track'::text, true) = 'true'::text)) EXECUTE FUNCTION public.squid_track();
ALTER TABLE ONLY public.balance
    ADD CONSTRAINT squid_balance_account_id_a3d8cc94 FOREIGN KEY (account_id) REFERENCES public.account(id) DEFERRABLE INITIALLY DEFERRED;
