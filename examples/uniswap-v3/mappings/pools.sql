-- A token is read once, in the block of its first pool.
insert into token (id, symbol, decimals)
select chain || '-' || address, symbol, decimals from batch_token_details;

insert into pool (id, token0_id, token1_id, fee, created_at, swap_count)
select chain || '-' || pool, chain || '-' || token0, chain || '-' || token1, fee, block_timestamp, 0
from batch_pool_creations;
