"""Five-shot prompts of GSM8K's length. The problems are model-written."""

_SHOTS = """\
Question: A baker makes 24 loaves every morning and 18 loaves every afternoon. She sells each loaf for $3, \
and gives away the 5 loaves that are left at closing time. How much money does she take in one day?
Answer: She bakes 24 + 18 = <<24+18=42>>42 loaves in a day.
She sells 42 - 5 = <<42-5=37>>37 of them.
She takes 37 * 3 = $<<37*3=111>>111.
#### 111

Question: A school is planning a trip for 156 pupils and 12 teachers. Each bus holds 42 people and costs \
$250 to hire for the day. How much will the school pay for the buses?
Answer: There are 156 + 12 = <<156+12=168>>168 people on the trip.
They need 168 / 42 = <<168/42=4>>4 buses.
The buses cost 4 * 250 = $<<4*250=1000>>1000.
#### 1000

Question: A tank holds 600 litres of water. A gardener uses 35 litres a day for the vegetables and 15 \
litres a day for the flowers. How many litres are left after one week without rain?
Answer: The gardener uses 35 + 15 = <<35+15=50>>50 litres a day.
In a week that is 50 * 7 = <<50*7=350>>350 litres.
So 600 - 350 = <<600-350=250>>250 litres are left.
#### 250

Question: A cyclist rides 18 kilometres to work and the same distance home, five days a week. On Saturday \
she rides half as far as in the whole working week. How far does she ride in all?
Answer: In five days she rides 18 * 2 * 5 = <<18*2*5=180>>180 kilometres.
With Saturday's 90, that is 270 kilometres.
#### 270

Question: A shop buys 80 notebooks for $2 each. It sells three quarters of them for $5 each and the rest \
for $1 each in a sale. What is its profit?
Answer: The notebooks cost 80 * 2 = $<<80*2=160>>160.
It sells 60 for $300 and 20 for $20.
The profit is 320 - 160 = $<<320-160=160>>160.
#### 160

"""

_QUESTIONS = """\
A farmer has 14 rows of apple trees with 9 trees in each row. Every tree gives 40 apples, and one apple in \
ten is too bruised to sell. He packs the rest in boxes of 12. How many boxes does he fill?
Two painters are painting a fence that is 180 metres long. One paints 12 metres an hour and the other \
paints 8 metres an hour. They stop for an hour at lunch. If they start at 7 in the morning, when do they \
finish?
The town library lends 320 books on Monday, a quarter more than that on Tuesday, and half of Tuesday's \
number on Wednesday. By Thursday 450 of those books have come back. How many are still on loan?
Every week a student earns $85 at a cafe and $30 by walking dogs. She spends $45 a week and saves the rest \
for a laptop that costs $840. She has already saved $140. How many more weeks must she save?
Tickets for a concert cost $18 for adults and $7 for children. A club buys tickets for 11 adults and twice \
as many children, and gets $25 off for booking early. How much does the club pay altogether?
One jar of jam needs 450 grams of fruit and 300 grams of sugar. A cook has 9 kilograms of fruit and 5 \
kilograms of sugar, and makes as many jars as he can. How many grams of fruit are left over?
On a train of 8 carriages, each carriage has 64 seats. At the first stop three quarters of the seats are \
taken. At the second stop 57 people get off and 90 get on. How many seats are empty after that?
During a sale, a coat that usually costs $120 is reduced by 30 percent, and a hat that usually costs $25 \
is reduced by 20 percent. A customer buys both and pays with two $100 notes. How much change does she get?
Three friends pick strawberries for a market stall. The first picks 16 baskets, the second picks 5 fewer, \
and the third picks as many as the other two together. Each basket sells for $4. How much do they earn?
In a factory, one machine fills 150 bottles a minute and an older one fills 90. The older machine breaks \
down after 20 minutes, while the other runs for a whole hour. How many bottles are filled in that hour?
For a wedding, a florist makes 15 table bouquets with 7 roses each and one large bouquet with 36 roses. \
Roses come in bundles of 20 that cost $32 a bundle. How much must she spend to have enough roses?
Last year a swimming pool had 2400 visitors in June. In July it had 50 percent more, and in August it had \
600 fewer than in July. Each visitor paid $3. How much did the pool take over the three months?"""

FIVE_SHOT = [f"{_SHOTS}Question: {question}\nAnswer:" for question in _QUESTIONS.splitlines()]
