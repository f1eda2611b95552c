insert into token (id, symbol, decimals, supply, price, is_stable, kind, code, tags) values
  ('0xaa', 'USDC', 6, 1000000000000000000001, 1.00, true, 'COIN', '\xdead', '{x,Y}'),
  ('0xab0b', 'wEth', 18, 5, 2500.5, false, 'COIN', '\xbeef', '{Y}'),
  ('0xcc', 'us%', 18, 7, 0.5, false, 'SHARE', null, '{}'),
  ('0xdd', null, null, null, null, null, null, null, null);
insert into token_stats (id, holders) values ('0xaa', 9007199254740993), ('0xcc', 2);
insert into pool (id, name, base_id, quote_id, tokens, last_id, recent) values
  ('p', 'first', '0xaa', '0xab0b', '{0xab0b,0xaa}', '10', '{9,10}'),
  ('q', 'second', '0xab0b', '0x404a', '{0xab0b,0x404a}', '9', '{9}'),
  ('r', 'third', '0xab0b', null, '{}', null, null);
insert into swap (id, pool_id, at, amount) values
  (9, 'p', '2024-01-01T00:00:00.000001Z', -9007199254740993), (100, 'q', '2024-01-03Z', 3);
insert into mint (id, pool_id, at) values (10, 'p', '2024-01-02Z'), (11, 'gone', '2024-01-02Z');
