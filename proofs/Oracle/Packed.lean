import Spec.Step

/-! Traces in the journal's own encoding, so that the kernel can take them at full speed. -/

namespace Effectgate.Packed

/-- Appends to a buffer. -/
abbrev Put := ByteArray → ByteArray

@[inline] def byte (n : Nat) : Put := (·.push n.toUInt8)

def littleEndian : Nat → Nat → Put
  | 0, _, out => out
  | size + 1, n, out => littleEndian size (n >>> 8) (byte n out)

def bigEndian : Nat → Nat → Put
  | 0, _, out => out
  | size + 1, n, out => bigEndian size n (byte (n >>> (8 * size)) out)

def number (n : Nat) : Put := fun out => if n < 128 then byte n out else bigEndian 4 n (byte 0xce out)

def array (size : Nat) : Put := fun out =>
  if size < 16 then byte (0x90 + size) out else bigEndian 2 size (byte 0xdc out)

def flag (b : Bool) : Put := byte (if b then 0xc3 else 0xc2)

/-- An id as text of one letter. -/
def id (n : Nat) : Put := fun out => out |> byte 0xa1 |> byte (65 + n)

def digest (call : Nat) : Put := fun out => out |> byte 0xc4 |> byte 32 |> littleEndian 32 call

def blob (bytes : ByteArray) : Put := fun out => bigEndian 4 bytes.size (byte 0xc6 out) ++ bytes

def nil : Put := byte 0xc0

def optional (put : Nat → Put) : Option Nat → Put
  | some n => put n
  | none => nil

def word {α : Type} [Finite α] [DecidableEq α] (x : α) : Put := byte (Finite.all.idxOf x)

def name (n : Name) : Put := fun out => out |> id n.run |> id n.key

def head (tag fields : Nat) : Put := fun out => out |> array 2 |> byte tag |> array fields

def command (command : Command) (out : ByteArray) : ByteArray :=
  match command with
  | .submit c =>
    let out := out |> head 0 14 |> name c.name |> id 0 |> digest c.call |> number c.attempt
      |> number c.ticket |> word c.kind |> word c.ruling |> flag c.take |> flag c.business
      |> flag c.parallel |> optional id c.group |> optional id c.parent |> array c.seen.length
    c.seen.foldl (fun out n => out |> array 2 |> name n) out
  | .report n permit outcome =>
    out |> head 1 6 |> name n |> number permit |> word outcome |> digest 0 |> nil
  | .decide n hold answer call denied =>
    out |> head 2 8 |> name n |> number hold |> word answer |> digest call |> flag denied |> id 0 |> nil
  | .withdraw n => out |> head 3 3 |> name n |> nil
  | .enter run parent => out |> head 4 2 |> id run |> optional id parent
  | .cancel run => out |> head 5 2 |> id run |> nil
  | .begin attempt client outer lease timeout =>
    out |> head 6 6 |> number attempt |> number client |> optional number outer |> number lease
      |> optional number timeout |> nil
  | .finish attempt clean => out |> head 7 2 |> number attempt |> flag clean
  | .renew client lease => out |> head 8 2 |> number client |> number lease
  | .configure holdTime => out |> head 9 2 |> number holdTime |> digest 0
  | .tick => out |> head 10 0

def verdict (s : State) (v : Verdict) : Put := fun out =>
  let slot := v.subject.bind fun n => (s.effects.find? (·.name = n)).map (·.serial)
  out |> word v.code |> word v.reason |> littleEndian 4 v.number
    |> littleEndian 4 (slot.getD 0xffffffff)

/-- Its length in four bytes, then an array of rows `[time, count, commands, verdicts]`. -/
def trace (events : Array (Event × State)) : ByteArray :=
  let rows := events.toList.splitBy (·.1.time == ·.1.time)
  let body := rows.foldl (init := array rows.length .empty) fun out row =>
    out |> array 4 |> number ((row.head?.map (·.1.time)).getD 0) |> number row.length
      |> blob (row.foldl (fun out (e, _) => command e.command out) (array row.length .empty))
      |> blob (row.foldl (fun out (e, s) => verdict s e.verdict out) .empty)
  bigEndian 4 body.size .empty ++ body

end Effectgate.Packed
