-- Removes the journal of format 1, once it has undone every chain's unfinalized blocks.

do $$
declare
    entity regclass;
begin
    for entity in
        select tgrelid from pg_trigger join pg_class c on c.oid = tgrelid
        where tgname = 'squid_claim' and relnamespace = (select oid from pg_namespace where nspname = current_schema())
    loop
        execute format('drop trigger squid_claim on %s', entity);
    end loop;
end $$;
drop function squid_begin, squid_adopt, squid_claim, squid_restore, squid_sweep, squid_unwind, squid_roll_back;
drop table squid_undo;
