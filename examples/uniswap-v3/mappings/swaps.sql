create function pool_price(sqrt_price_x96 numeric, decimals0 integer, decimals1 integer) returns numeric
language sql immutable as $$
    select trim_scale(sqrt_price_x96 ^ 2 * 10.0 ^ decimals0 / (2.0 ^ 192 * 10.0 ^ decimals1))
$$;

-- Counts add up, and the price is the last swap's: both are the same wherever batches end.
update pool
set swap_count = pool.swap_count + latest.swaps,
    price = pool_price(latest.sqrt_price_x96, token0.decimals, token1.decimals),
    tick = latest.tick
from (
    select distinct on (address)
        chain || '-' || address as id, sqrt_price_x96, tick, count(*) over (partition by address) as swaps
    from batch_swaps
    order by address, block_number desc, log_index desc
) as latest, token as token0, token as token1
where pool.id = latest.id and token0.id = pool.token0_id and token1.id = pool.token1_id;

insert into pool_day (id, pool_id, day, swap_count, volume0, volume1)
select concat_ws('-', chain, address, to_char(day, 'YYYY-MM-DD')), chain || '-' || address, day,
    count(*), sum(abs(amount0)), sum(abs(amount1))
from batch_swaps, date_trunc('day', block_timestamp) as day
group by chain, address, day
on conflict (id) do update set
    swap_count = pool_day.swap_count + excluded.swap_count,
    volume0 = pool_day.volume0 + excluded.volume0,
    volume1 = pool_day.volume1 + excluded.volume1;
