-- The undo journal of a data schema's entities, format 2. Chains that share the entities share the journal.
--
-- It is one history: a reorg undoes every chain's steps back to the fork, and what is still canonical is then run again from
-- the stored rows. So a step is recorded while it, or any step before it, is not final.

-- What a row was before a change. No image means that there was no such row.
create table squid_undo (
    id bigint generated always as identity primary key,
    entity text not null,
    key text collate "C" not null,
    image text
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- A run of one chain's mappings, on the blocks above `after` up to `last`. Its changes follow its id.
create table squid_undo_steps (
    id bigint primary key default nextval('squid_undo_id_seq'),
    state_schema text collate "C" not null,
    after bigint not null,
    last bigint not null,
    input_rows bigint not null,
    is_final boolean not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
create index squid_undo_open on squid_undo_steps (id) where not is_final;
create index squid_undo_open_by_chain on squid_undo_steps (state_schema, last) where not is_final;

-- Chains take turns by locking it, which unlike a lock on the journal leaves vacuum free to work.
-- Its one row tells handlers whether their cache still equals the entities.
create table squid_undo_turn (id boolean primary key, cache_version bigint);

create or replace function squid_track() returns trigger
language plpgsql set search_path from current as $$
begin
    if tg_op <> 'INSERT' then
        insert into squid_undo (entity, key, image) values (tg_table_name, old.id, old::text);
    end if;
    if tg_op <> 'DELETE' and old.id is distinct from new.id then
        insert into squid_undo (entity, key) values (tg_table_name, new.id);
    end if;
    return null;
end $$;

-- Makes a chain's steps final up to its mark, and forgets all that no reorg can reach.
create or replace function squid_finalize(me text, mark bigint) returns void
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

-- Goes before each run of a chain's mappings.
create or replace function squid_step(me text, above bigint, upto bigint, size bigint, final boolean) returns void
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
declare
    is_recorded boolean := not final or exists (select from squid_undo_steps where not is_final);
begin
    if is_recorded then
        insert into squid_undo_steps (state_schema, after, last, input_rows, is_final) values (me, above, upto, size, final);
    end if;
    perform set_config('squid.track', is_recorded::text, true);
end $$;

-- Undoes a step and all after it. Returns whose steps those were, and the block after which each chain has to go on.
create or replace function squid_undo_from(step bigint) returns table (chain_state text, goes_on_after bigint)
language plpgsql set search_path from current set jit = off as $$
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
end $$;

-- Each row that has changed since a journal entry, as it was then and as it is now.
create or replace function squid_changed_since(entry bigint) returns table (of_entity text, id text, was text, is_now text)
language plpgsql set search_path from current set jit = off as $$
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
end $$;
