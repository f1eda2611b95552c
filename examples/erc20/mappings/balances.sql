insert into account (id)
select "from" from batch_transfers union select "to" from batch_transfers
on conflict do nothing;

-- A sum is the same wherever batches end.
insert into balance (id, chain, token, account_id, value)
select concat_ws('-', chain, address, holder), chain, address, holder, sum(delta)
from batch_transfers, lateral (values ("from", -value), ("to", value)) as change (holder, delta)
group by chain, address, holder
on conflict (id) do update set value = balance.value + excluded.value;
