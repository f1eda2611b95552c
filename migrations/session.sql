-- What a session that runs mappings needs. These functions are temporary, and no part of any format.

-- What the transaction has written, or locked as if to alter it, apart from the rows of entities.
create or replace function pg_temp.squid_footprint(entity_schema text, entities text[]) returns text[]
language plpgsql as $$
begin
    return array(
        select concat_ws(' ', c.oid, mode, case when not is_open then
            pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid) end)
        from pg_locks join pg_class c on c.oid = relation join pg_namespace n on n.oid = relnamespace, lateral (
            select relkind = 'v' or starts_with(relname, 'squid_undo') or (nspname = entity_schema and relname = any (entities))
        ) as open (is_open)
        where pid = pg_backend_pid() and locktype = 'relation'
            and mode not in ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'SIReadLock')
            and relkind in ('r', 'p', 'S', 'f', 'm', 'v') and relpersistence <> 't' and nspname <> 'pg_catalog'
            and not (mode = 'RowExclusiveLock' and is_open)
    );
end $$;

-- Fails if the footprint has grown since `squid.footprint` was set.
create or replace function pg_temp.squid_check_footprint(marks text[]) returns void
language plpgsql as $$
declare
    harmed regclass;
begin
    select split_part(mark, ' ', 1)::oid into harmed from unnest(marks) mark
    where mark <> all (current_setting('squid.footprint')::text[]);
    if found then
        raise using errcode = 'SQ001', message = harmed::text, table = (select relname from pg_class where oid = harmed);
    end if;
end $$;

-- A temporary table that outlived its batch would carry rows past a reorg, and lose them at a restart.
create or replace function pg_temp.squid_drop_leftovers(kept text[]) returns void
language plpgsql as $$
declare
    statement text;
begin
    for statement in
        select format('drop %s if exists pg_temp.%I cascade', case relkind when 'v' then 'view' else 'table' end, relname)
        from pg_depend join pg_class c on c.oid = objid and classid = 'pg_class'::regclass
        where refclassid = 'pg_namespace'::regclass and refobjid = pg_my_temp_schema()
            and relkind in ('r', 'v') and not starts_with(relname, 'squid_') and relname <> all (kept)
    loop
        execute statement;
    end loop;
end $$;

-- Deletes rows that are about to be inserted again. What their deletion takes along comes back from the journal.
create or replace function pg_temp.squid_set_aside(of_entity text, ids text[]) returns void
language plpgsql as $$
declare
    since constant bigint := nextval('squid_undo_id_seq');
    is_tracked constant boolean := coalesce(current_setting('squid.track', true) = 'true', false);
    name text;
begin
    perform set_config('squid.track', 'true', true);
    execute format('delete from %I where id = any ($1)', of_entity) using ids;
    perform set_config('squid.track', is_tracked::text, true);
    for name in select distinct entity from squid_undo where id > since loop
        execute format(
            'insert into %1$I select (was).* from (select image::%2$I.%1$I as was from squid_undo
                where id > $1 and entity = $2 and key <> all ($3) offset 0) images',
            name, current_schema()
        ) using since, name, case when name = of_entity then ids else '{}' end;
    end loop;
    delete from squid_undo where id > since and not is_tracked;
end $$;
