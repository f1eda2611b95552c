insert into account (id, name, age, score, active, balance, price, created_at, code, extra, kind, tags, meta, owner, parent_id) values
  ('0', 'Ann "A" 100%', 30, 1.5, true, 9, 1.50, '2024-02-29T12:00:00.123Z', '\xdead', '{"a": [1, 2]}', 'PLAIN', '{x,y}',
    '{"big": "10", "friend": "b"}', '{"isTypeOf": "User", "login": "ann"}', null),
  ('b', 'bob', null, null, false, 10, 0.123456789012345678901, null, null, '{"b": 100000000000000000001}', 'SAFE', '{}',
    '{"big": "9", "friend": "gone"}', '{"isTypeOf": "Org", "size": 3}', '0'),
  ('c', null, 30, null, null, 1000000000000000000001, null, null, null, null, null, null, null, null, '0'),
  ('d', null, null, null, null, -1, null, null, null, null, null, '{y}', '{"big": null}', null, 'b');
insert into profile (id, account_id, bio) values ('p', 'b', 'hi');
insert into mint (id, amount) values ('1', 5), ('2', null);
insert into burn (id, amount, reason) values ('1', 5, 'fee'), ('3', 20, null);
