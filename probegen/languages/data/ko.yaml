ambiguous_numbers: [이, 일, 사, 오, 만, 네, 영, 공, 구, 팔, 열, 세, 조]
