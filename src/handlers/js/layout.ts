// The JSON that `layout.rs` writes.

export interface Layout {
  tables: Record<string, Member[]>;
  entities: Record<string, Entity>;
  objects: Record<string, Member[]>;
}

export interface Entity {
  table: string;
  fields: Member[];
  indexed: string[];
  owners: [field: string, entity: string][];
}

export interface Member {
  name: string;
  key: string;
  type: Type;
  nullable: boolean;
}

export type Scalar =
  | "text"
  | "hex"
  | "bytea"
  | "int"
  | "float"
  | "bool"
  | "bigInt"
  | "int8"
  | "digits"
  | "bigDecimal"
  | "time"
  | "json"
  | "jsonList";

export type Type =
  | { kind: Scalar }
  | { kind: "enum" | "union"; of: string[] }
  | { kind: "list"; of: Member }
  | { kind: "struct"; of: Member[] }
  | { kind: "object"; of: string };
