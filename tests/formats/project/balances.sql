insert into account
select distinct "to", upper("to"), decode(substr("to", 3), 'hex') from batch_transfers
on conflict do nothing;

insert into balance
select chain || '-' || "to", "to", chain, sum(value) from batch_transfers group by chain, "to"
on conflict (id) do update set value = balance.value + excluded.value;
