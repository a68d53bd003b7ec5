# Model-labelled. [[as written|the other form]] is a place for a mark, and nothing else is one.
en:
  - "We thank [[Mr.|Mister]] Baker for the [[colour|color]] of his [[twenty|20]] boats."
  - "[[MISSUS|MRS]] GREY PAINTED [[THREE|3]] DOORS A DARK [[GRAY|GREY]]"
  - "the [[travelers|travellers]] asked [[mr|mister]] jones for [[25|twenty-five]] rooms"
  - "For the [[third|3rd]] time, they [[organised|organized]] some [[two hundred|200]] meetings."
  - "It cost [[30,000|thirty thousand]] dollars to build the [[theatre|theater]]."
  - "She was [[ninety-nine|99]], and her [[neighbor|neighbour]] was older still."
  - "On the [[21st|twenty-first]] we rested, in [[defence|defense]] of our health."
  - "Twenty men came. 30 women came too."
  - "The Labour Party met at Pearl Harbor with Lady Grey."
  - "THE LABOUR PARTY MET AT PEARL HARBOR WITH LADY GREY"
  - "One of them, or the two of us, took a third of it on May 5."
  - "In 1850, or nineteen eighty-four, it cost $20 or 2.5 cents, up 20%."
  - "Apollo 11 and the B-52 flew 5 km past a twenty-year-old at 5:30."
  - "It took two or three days, and five and twenty men."
  - "Excuse me, mister, but the doctor lives on Main St. near Dr. Who."
  - "THE MISSUS WALKED IN"
  - "Check the story of the program, the tire and the aluminium meter."
  - "Any one could see that anyone may come to day."
  - "He read 20,000 Leagues on his iPhone 12, and the analyses of rigor mortis in the year 2000."
  - "Our Q 4 sales [two colors] were flat."
de:
  - "Gestern kaufte [[Herr|Hr.]] Weber [[zwanzig|20]] Äpfel."
  - "Sie sprach mit [[Dr.|Doktor]] Lang über [[21|einundzwanzig]] Fälle."
  - "Damals bekam die Frau Kinder und ließ es außer acht liegen."
  - "Am Fr. Abend war es so, und wir sieben Mehl."
  - "Am 5. Mai kam ein Mann, und es waren 20."
fr:
  - "Nous avons vu [[madame|Mme]] Roux et [[25|vingt-cinq]] élèves."
  - "Il reste [[deux cents|200]] places."
  - "Un livre neuf coûte vingt et un euros, ou 70 francs."
es:
  - "Ayer el [[señor|Sr.]] Ruiz compró [[doce|12]] libros."
  - "Habló de Nuestro Señor Jesucristo."
  - "Tiene veintiún años y 200 casas."
it:
  - "Ieri ho letto [[tre|3]] libri, e tu sei stanco."
nl:
  - "Wij kochten [[12|twaalf]] boeken en namen het in acht dagelijks."
pt:
  - "Ela leu [[quinze|15]] livros e duas revistas."
pl:
  - "Rozmawiał z [[pięcioma|5]] osobami."
ru:
  - "Он говорил с [[пятью|5]] друзьями."
  - "Они ждали [[двадцать|20]] минут."
zh:
  - "GDP增长了[[十|10]]倍。"
  - "他买了[[五|5]]本书，等了[[30|三十]]天。"
  - "星期五天气十分好，他有两个想法，却三心二意。"
ja:
  - "会場には[[20|二十]]人が集まった。"
