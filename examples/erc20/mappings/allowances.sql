insert into account (id)
select owner from batch_approvals union select spender from batch_approvals
on conflict do nothing;

-- A batch may hold several approvals of one pair: only the last counts.
with latest as (
    select distinct on (address, owner, spender)
        concat_ws('-', chain, address, owner, spender) as id, chain, address, owner, spender, value
    from batch_approvals
    order by address, owner, spender, block_number desc, log_index desc
), revoked as (
    delete from allowance where id = any (array(select id from latest where value = 0))
)
insert into allowance (id, chain, token, owner_id, spender_id, value)
select * from latest where value > 0
on conflict (id) do update set value = excluded.value;
