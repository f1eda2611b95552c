-- The undo journal of a data schema's entities, format 1. Chains that share the entities share the journal.

create table if not exists squid_undo (
    id bigint generated always as identity primary key,
    -- Empty for an ownerless row.
    chain text collate "C" not null,
    -- Null for a claim that is final, and for an ownerless row.
    block bigint,
    entity text collate "C" not null,
    key text collate "C" not null,
    -- I: inserted. U, D: updated or deleted, from `image`. C: claimed, by inserting `image` where another chain's
    -- unfinalized row was. O: ownerless, and kept only while something refers to it. K: an O that a sweep keeps.
    change "char" not null,
    image text
);
create index if not exists squid_undo_row on squid_undo (entity, key);
create index if not exists squid_undo_block on squid_undo (chain, block);

-- Starts a transaction of a chain's mappings. `at_block` is null for final blocks, which need no journal.
create or replace function squid_begin(me text, at_block bigint, new_mark bigint) returns void
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

-- Makes the running chain the owner of an ownerless row.
create or replace function squid_adopt(of_entity text, of_key text) returns boolean
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

-- Before an insert, so that it also sees one that `on conflict do nothing` drops.
create or replace function squid_claim() returns trigger
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

create or replace function squid_track() returns trigger
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

create or replace function squid_restore(of_entity text, image text) returns void
language plpgsql set search_path from current as $$
declare
    target text := format('%I.%I', current_schema(), of_entity);
begin
    execute (
        select format('insert into %1$s select * from cast($1 as %1$s) on conflict (id) do update set %2$s',
            target, string_agg(format('%1$I = excluded.%1$I', attname), ', '))
        from pg_attribute where attrelid = target::regclass and attnum > 0 and not attisdropped
    ) using image;
end $$;

-- Deletes the ownerless rows that nothing else refers to, now or in a row that another chain's reorg would bring back.
create or replace function squid_sweep(me text) returns void
language plpgsql set search_path from current as $$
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
end $$;

-- Undoes what a chain's mappings did above a block, last change first.
create or replace function squid_unwind(me text, kept bigint) returns void
language plpgsql set search_path from current set enable_seqscan = off set jit = off as $$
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

-- A row that is still referred to may hold a unique value that an earlier step needs back. The end is unique again,
-- so the way there is then taken without the unique indexes, at the price of building them anew.
create or replace function squid_roll_back(me text, kept bigint) returns void
language plpgsql set search_path from current as $$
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
